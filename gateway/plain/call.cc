#include "gateway/plain/call.h"

#include "core/api/errors.h"

namespace holdfast::gateway {
PlainCall::PlainCall(const Backend& backend, Recipes& recipes, Exchange& exchange,
                     const Route& route, Arguments arguments)
    : backend_(backend),
      recipes_(recipes),
      exchange_(exchange),
      route_(route),
      arguments_(std::move(arguments)),
      body_(backend),
      step_(backend, CallerOf(exchange)) {
  exchange_.SetAlarm(Now() + backend.options.body_timeout);
  CheckSize(exchange.request().content_length());
}

bool PlainCall::CheckSize(std::uint64_t size) {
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

void PlainCall::OnBody(std::string_view bytes) {
  if (!CheckSize(body_.size() + bytes.size())) return;
  if (const Status status = body_.Append(bytes); !status.ok()) Refuse(status.error());
}

void PlainCall::OnBodyEnd() {
  exchange_.SetAlarm(kNever);
  route_.run(*this);
  if (draining_) OnDrain();
}

void PlainCall::OnAlarm() { Refuse({408, BodyTooSlow().message}); }

void PlainCall::OnDrain() {
  draining_ = true;
  if (std::exchange(ticket_, nullptr)) Refuse(Error(errors::kStopped));
}

void PlainCall::Reply(std::string json) {
  AddAge(exchange_, step_.staleness());
  exchange_.Respond(200, "application/json", json += '\n');
}
}  // namespace holdfast::gateway
