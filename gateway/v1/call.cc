#include "gateway/v1/call.h"

#include "core/api/errors.h"

namespace holdfast::gateway {
V1Call::V1Call(const Backend& backend, LockElectionService& locks, Exchange& exchange,
               const Route& route, Arguments arguments)
    : backend_(backend),
      locks_(locks),
      exchange_(exchange),
      route_(route),
      arguments_(std::move(arguments)),
      body_(backend),
      service_(backend, CallerOf(exchange)) {
  exchange_.SetTimeout(Now() + backend.options.body_timeout);
  CheckSize(exchange.request().content_length());
}

bool V1Call::CheckSize(std::uint64_t size) {
  // A parameter that was sent with curl's -d must not be lost in silence.
  if (route_.body.empty() && size > 0) {
    Refuse({400, "this request takes no body; its parameters go in the URL, after a ?"});
    return false;
  }
  const std::size_t limit =
      route_.body == kBytesSchema ? backend_.options.max_request_bytes : backend_.max_json_bytes();
  if (size > limit)
    Refuse({413, "the body is larger than the limit of " + std::to_string(limit) + " bytes"});
  return size <= limit;
}

void V1Call::OnBody(std::string_view bytes) {
  if (!CheckSize(body_.size() + bytes.size())) return;
  if (const Status status = body_.Append(bytes); !status.ok()) Refuse(status.error());
}

void V1Call::OnBodyEnd() {
  exchange_.SetTimeout(kNever);
  route_.run(*this);
  if (draining_) OnDrain();
}

void V1Call::OnTimeout() { Refuse({408, BodyTooSlow().message}); }

void V1Call::OnDrain() {
  draining_ = true;
  if (std::exchange(waiter_, nullptr)) Refuse(Error(errors::kStopped));
}

void V1Call::Reply(std::string json) {
  AddAge(exchange_, service_.staleness());
  exchange_.Respond(200, "application/json", json += '\n');
}
}  // namespace holdfast::gateway
