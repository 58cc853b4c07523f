#include "core/feed/server.h"

#include "core/api/errors.h"
#include "core/api/local_call.h"
#include "core/api/parse.h"
#include "core/feed/served_feed.h"

namespace holdfast::feed {
namespace {
// The changes that all catching up may read in one turn.
constexpr std::int64_t kTurnBudget = 32768;
// The bytes that one dispatch may copy. The feeds that are left then catch up in turn.
constexpr std::int64_t kDispatchBytes = 8 << 20;
// Proxies ping every second, so a feed that is silent for a whole period is dead.
constexpr Duration kSweepPeriod = 30s;
}  // namespace

Server::Server(Host& host, Service& service)
    : server_(std::make_unique<FeedServerState>(host, service)) {}

Server::~Server() {
  for (const auto& [number, feed] : feeds_) {
    feed->Close();
    feed->call().Listen(nullptr);
  }
}

void Server::Serve(CallPtr call) {
  if (call->done()) return;
  if (call->info().method == Method::kRelay) return Relay(call);
  const auto feed = std::make_shared<ServedFeed>(*server_, ++serial_, std::move(call));
  feeds_.emplace(serial_, feed);
  feed->call().Listen(feed);
}

void Server::Relay(const CallPtr& call) {
  holdfastpb::RelayRequest request;
  if (const Status status = ParseMessage(call->request(), request); !status.ok()) {
    return call->Finish(status);
  }
  // The relay has a connection of its own, which may have reached another server than the feed's.
  if (const Status status = CheckCluster(server_->host, request.cluster_id()); !status.ok()) {
    return call->Finish(errors::kLeaderChanged.Because(status.error().message));
  }
  const MethodInfo* method = FindMethod(request.method());
  if (!IsForwardable(method) || method->shape == CallShape::kBothStream) {
    return call->Finish(Error(Code::kUnimplemented, "unknown method"));
  }
  auto credentials = FromWire(request.chain(), call->info().credentials);
  if (!credentials)
    return call->Finish(ProtocolError("a relayed call has no credentials, or too many"));
  const auto announced = std::make_shared<std::size_t>();
  LocalCall::Handlers handlers;
  handlers.announce = [announced](std::size_t size) { *announced = size; };
  handlers.shared_message = [call, announced](std::string_view head, const SharedBytes& tail) {
    using holdfastpb::RelayResponse;
    std::string message;
    wire::AppendNumber(message, RelayResponse::kSizeFieldNumber, std::exchange(*announced, 0));
    wire::AppendTag(message, RelayResponse::kBodyFieldNumber, head.size() + tail.size());
    call->Send(message.append(head), tail);
  };
  handlers.message = [send = handlers.shared_message](std::string_view body) { send(body, {}); };
  handlers.finish = [call](const Status& status) { call->Finish(status); };
  handlers.has_room = [call] { return call->HasRoom(); };
  CallInfo info = InfoFor(method->method, std::move(credentials));
  info.freshness = FromWire(request.freshness());
  info.takes_parts =
      request.takes_parts() && (method->method == Method::kRange || request.takes_any_parts());
  const auto inner = std::make_shared<LocalCall>(
      std::move(info), std::move(*request.mutable_body()), std::move(handlers));
  call->Listen(std::make_shared<ForwardingListener>(inner));
  server_->service.Serve(inner);
}

Instant Server::Turn(Instant now) {
  Dispatch();
  if (feeds_.empty()) {
    server_->runnable.clear();
    return next_sweep_ = kNever;
  }
  NoteState();
  if (now >= next_sweep_) {
    for (const auto& [number, feed] : feeds_) {
      if (feed->WasSilent()) feed->Fail(errors::kTimedOut.Because("the proxy has gone silent"));
    }
  }
  if (now >= next_sweep_ || next_sweep_ == kNever) next_sweep_ = now + kSweepPeriod;

  std::int64_t budget = kTurnBudget;
  std::vector<std::uint64_t> served;
  for (const std::uint64_t number : std::exchange(server_->runnable, {})) {
    const auto it = feeds_.find(number);
    if (it == feeds_.end()) continue;
    const std::int64_t before = budget;
    const std::size_t waiting = server_->runnable.size();
    it->second->Run(budget);
    if (budget < before && server_->runnable.size() > waiting) {
      // Those that got none of the budget go first next time.
      served.push_back(server_->runnable.back());
      server_->runnable.pop_back();
    }
    if (it->second->call().done()) {
      it->second->Close();
      feeds_.erase(it);
    }
  }
  server_->runnable.insert(server_->runnable.end(), served.begin(), served.end());
  return next_sweep_;
}

void Server::NoteState() {
  static_cast<void>(server_->host.state().SerializeToString(&latest_state_));
  if (latest_state_ == server_->state && server_->trust == server_->host.trust()) return;
  server_->trust = server_->host.trust();
  server_->state = latest_state_;
  ++server_->state_number;
  for (const auto& [number, feed] : feeds_) feed->Schedule();
}

void Server::Dispatch() {
  const History& history = server_->host.history();
  const Revision next = std::exchange(server_->dispatched, history.revision()) + 1;
  if (server_->subscribers.size() == 0) return;
  if (next < history.compacted()) return HistoryReplaced();
  std::vector<Change> changes;
  std::vector<KeyRange> left_out;
  if (next <= history.revision()) history.ReadNew(next, changes, left_out);
  for (const KeyRange& range : left_out) {
    server_->subscribers.ForEachOverlapping(range, [&](const auto& subscribers) {
      for (ServedFeed* feed : subscribers) feed->FallBehind(next - 1);
    });
  }
  std::int64_t budget = kDispatchBytes;
  for (const Change& change : changes) {
    ++serial_;
    server_->subscribers.ForEachHolding(change.record->key(), [&](const auto& subscribers) {
      for (ServedFeed* feed : subscribers) feed->Offer(change, serial_, budget);
    });
  }
}

void Server::AccessChanged() {
  if (feeds_.empty()) return;
  Dispatch();
  NoteState();
  for (const auto& [number, feed] : feeds_) feed->Recheck();
}

void Server::SubscriptionsChanged() {
  for (const auto& [number, feed] : feeds_) feed->ReviewSubscriptions();
}

// Rights may have changed at any of the skipped revisions. Opening a new feed checks them all.
void Server::HistoryReplaced() {
  server_->dispatched = server_->host.history().revision();
  EndAll(Error(Code::kAborted, "holdfast: the upstream's history was replaced"));
}

void Server::EndAll(const Error& error) {
  for (const auto& [number, feed] : std::exchange(feeds_, {})) {
    feed->Close();
    feed->call().Finish(error);
  }
}

void Server::Survey(holdfastpb::SurveyResponse& out) const {
  const holdfastpb::FeedState& state = server_->host.state();
  ToWire({ClusterId{state.cluster_id()}, MemberId{state.member_id()},
          server_->host.history().revision(), Term(state.term())},
         *out.mutable_header());
  out.set_problem(state.problem());
  out.set_feeds(feeds_.size());
  *out.mutable_member_urls() = state.member_urls();
  *out.mutable_ancestors() = state.ancestors();
}

void Server::Describe(holdfastpb::DescribeResponse& out) const {
  for (const auto& [number, feed] : feeds_) feed->Describe(*out.add_proxies());
}
}  // namespace holdfast::feed
