#include "proxy/forward/relay.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/wire_scan.h"

namespace holdfast::proxy {
Relay::Relay(const Env& env, UpstreamConnection& upstream, Call& client, const Caller& caller,
             Revision at_least, std::unique_ptr<ResumableRange>& parts, std::function<void()> ended)
    : env_(env),
      upstream_(upstream),
      client_(client),
      usage_(caller.usage),
      at_least_(at_least),
      parts_(parts) {
  ++usage_->relays;
  holdfastpb::RelayRequest request;
  feed::ToWire(*caller.credentials, *request.mutable_chain());
  request.set_method(std::string(InfoOf(client.info().method).path));
  request.set_body(parts ? parts->Request() : client.request());
  request.set_cluster_id(Raw(upstream.header().cluster));
  request.set_takes_parts(client.info().takes_parts);
  request.set_takes_any_parts(!server_stream_);
  feed::ToWire(client.info().freshness, *request.mutable_freshness());

  LocalCall::Handlers handlers;
  handlers.finish = [this, ended = std::move(ended)](const Status& status) {
    status_ = status;
    ended();
  };
  const auto take = [this, finish = handlers.finish](const SharedBytes& message) {
    const Status status = OnMessage(message);
    if (status.ok()) return;
    call_->Cancel();
    finish(status);
  };
  handlers.message = [take](std::string_view message) { take(SharedBytes(std::string(message))); };
  handlers.shared_message = [take](std::string_view head, const SharedBytes& tail) {
    take(head.empty() ? tail : SharedBytes(std::string(head).append(tail.view())));
  };
  handlers.has_room = [this] { return !streaming_ || client_.HasRoom(); };
  call_ = std::make_shared<LocalCall>(InfoFor(Method::kRelay, env.own), request.SerializeAsString(),
                                      std::move(handlers));
  client.Listen(std::make_shared<ForwardingListener>(call_));
  upstream.bulk().Serve(call_);
}

Relay::~Relay() {
  --usage_->relays;
  call_->Cancel();
}

Status Relay::OnMessage(const SharedBytes& message) {
  using holdfastpb::RelayResponse;
  const SharedBytes body =
      message.Slice(wire::FindField(message.view(), RelayResponse::kBodyFieldNumber));
  had_room_ = env_.now();
  if (server_stream_) {
    if (client_.info().method == Method::kRangeStream) {
      upstream_.Show(wire::HeaderOf(wire::FindField(body.view(), 1)).revision);
    }
    streaming_ = true;
    repeatable_ = false;
    client_.Send({}, body);
    return {};
  }
  const std::size_t size = wire::FindNumber(message.view(), RelayResponse::kSizeFieldNumber);
  if (!parts_ && !streaming_ && (size == 0 || !client_.info().takes_parts)) {
    answer_ = body;
    return size == 0 ? Status() : Error(Code::kInternal, "holdfast: parts were not asked for");
  }
  const bool first = !streaming_;
  if (first && !Accept(body.view())) return errors::kLeaderChanged;
  streaming_ = true;
  if (client_.info().method != Method::kRange) return PassPart(size, body);
  if (!parts_) parts_ = std::make_unique<ResumableRange>(client_);
  Status passed = first ? parts_->Begin(std::max(size, body.size()), body) : parts_->Continue(body);
  repeatable_ = passed.ok();
  return passed;
}

Status Relay::PassPart(std::size_t size, const SharedBytes& part) {
  if (std::exchange(repeatable_, false)) client_.Announce(announced_ = size);
  if (part.size() > announced_) return errors::kMalformed;
  announced_ -= part.size();
  if (part.size() > 0) client_.Send({}, part);
  return {};
}

// One name can stand for several members, so a relay may have reached one that lags.
bool Relay::Accept(std::string_view answer) {
  const wire::Header header = wire::HeaderOf(answer);
  if (header.cluster != upstream_.header().cluster || header.revision < at_least_) return false;
  if (client_.info().method != Method::kFetch) upstream_.Show(header.revision);
  // An answer that is resumed is as old as it was.
  if (!parts_) client_.set_staleness(upstream_.staleness());
  return true;
}

Status Relay::Complete() {
  if (!status_.ok() || server_stream_) return status_;
  if (parts_) {
    repeatable_ = false;
    return parts_->whole() ? Status() : Status(errors::kLeaderChanged);
  }
  if (streaming_) return announced_ == 0 ? Status() : Status(errors::kLeaderChanged);
  if (!Accept(answer_.view())) return errors::kLeaderChanged;
  client_.Send({}, answer_);
  return {};
}

bool Relay::Stalled() {
  constexpr Duration kMaxStall = 60s;
  if (!streaming_ || client_.HasRoom()) had_room_ = env_.now();
  return env_.now() > had_room_ + kMaxStall;
}
}  // namespace holdfast::proxy
