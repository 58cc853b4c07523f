// The Forwarder's second way upstream, for streams and for answers too large for the feed.
#include <algorithm>

#include "core/api/errors.h"
#include "core/api/wire_scan.h"
#include "proxy/forwarder.h"

namespace holdfast::proxy {
void Forwarder::SendByRelay(std::uint64_t id, Entry& entry) {
  holdfastpb::RelayRequest request;
  feed::ToWire(*entry.caller->credentials, *request.mutable_chain());
  request.set_method(std::string(InfoOf(entry.call->info().method).path));
  request.set_body(entry.parts ? entry.parts->Request() : entry.call->request());
  request.set_cluster_id(Raw(uplink_.header().cluster));
  request.set_takes_parts(entry.call->info().takes_parts);

  entry.place = Place::kRelay;
  entry.relayed = std::make_unique<Relayed>();
  ++relays_;
  entry.relayed->had_room = context_.now;
  entry.relayed->usage = entry.caller->usage;
  ++entry.relayed->usage->relays;
  // The relay is cancelled before the entry goes.
  feed::LocalCall::Handlers handlers;
  handlers.finish = [this, &entry, id](const Status& status) {
    entry.relayed->status = status;
    relays_ended_.push_back(id);
    context_.world.wake();
  };
  handlers.message = [this, &entry, finish = handlers.finish](std::string_view message) {
    const Status status = OnRelayMessage(entry, message);
    if (status.ok()) return;
    entry.relayed->call->Cancel();
    finish(status);
  };
  handlers.has_room = [&entry] { return !entry.relayed->streamed || entry.call->HasRoom(); };
  entry.relayed->call =
      std::make_shared<feed::LocalCall>(feed::InfoFor(Method::kRelay, context_.own),
                                        request.SerializeAsString(), std::move(handlers));
  entry.call->Listen(std::make_shared<feed::Passer>(entry.relayed->call));
  uplink_.bulk().Serve(entry.relayed->call);
}

Status Forwarder::OnRelayMessage(Entry& entry, std::string_view message) {
  using holdfastpb::RelayResponse;
  Relayed& relayed = *entry.relayed;
  Call& client = *entry.call;
  const std::string_view body = wire::FindField(message, RelayResponse::kBodyFieldNumber);
  relayed.had_room = context_.now;
  if (entry.streams) {
    if (client.info().method == Method::kRangeStream) {
      uplink_.Show(wire::HeaderOf(wire::FindField(body, 1)).revision);
    }
    relayed.streamed = true;
    entry.repeat = Repeat::kNever;
    client.Send(body);
    return {};
  }
  const std::size_t size = wire::FindNumber(message, RelayResponse::kSizeFieldNumber);
  if (!entry.parts && (size == 0 || !client.info().takes_parts)) {
    relayed.answer = body;
    return size == 0 ? Status() : Error(Code::kInternal, "holdfast: parts were not asked for");
  }
  const bool first = !relayed.streamed;
  if (first && !Accept(entry, body)) return errors::kLeaderChanged;
  relayed.streamed = true;
  if (!entry.parts) entry.parts = std::make_unique<PartedAnswer>(client);
  Status passed =
      first ? entry.parts->Begin(std::max(size, body.size()), body) : entry.parts->Continue(body);
  if (!passed.ok()) entry.repeat = Repeat::kNever;
  return passed;
}

// One name can stand for several members, so a relay may have reached an older one.
bool Forwarder::Accept(Entry& entry, std::string_view answer) {
  const wire::Header header = wire::HeaderOf(answer);
  if (header.cluster != uplink_.header().cluster || header.revision < entry.at_least) return false;
  if (entry.call->info().method != Method::kFetch) uplink_.Show(header.revision);
  // An answer that is resumed is as old as it was.
  if (!entry.parts) entry.call->set_staleness(uplink_.staleness());
  return true;
}

void Forwarder::OnRelayed(Position it) {
  Entry& entry = it->second;
  const Status status = entry.relayed->status;
  const std::string answer = std::move(entry.relayed->answer);
  Recall(it);
  // The connection may have reached another cluster, so the next attempt dials again.
  if (!status.ok() && status.error() == errors::kLeaderChanged && relays_ == 0) uplink_.CloseBulk();
  if (!status.ok()) return OnError(it, status.error());
  if (entry.parts) {
    if (!entry.parts->whole()) return Fail(it, errors::kLeaderChanged);
  } else if (!entry.streams) {
    if (!Accept(entry, answer)) return Wait(it, kRetryDelay);
    entry.call->Send(answer);
  }
  Remove(it)->Finish({});
}
}  // namespace holdfast::proxy
