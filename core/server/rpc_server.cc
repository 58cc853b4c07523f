#include "core/server/rpc_server.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast {
namespace {
// The pause between slices of background work while there are callers. A request takes several
// turns on several members, and would otherwise wait for a slice in each of them.
constexpr Duration kRest = 1ms;
constexpr Duration kQuietAfter = 100ms;
// On top of this, a turn frees twice the changes that it made, so that sweeping keeps up.
constexpr std::size_t kGarbageSlice = 128;
constexpr std::size_t kMaxGarbageSlice = 32 << 10;

std::size_t ChangesAfter(const MvccStore& keys, Revision revision) {
  std::size_t changes = 0;
  keys.ScanChanges(revision + 1, 0,
                   [&](const Change& /*change*/) { return ++changes < kMaxGarbageSlice; });
  return changes;
}

// What can be refused without knowing the caller.
Status CheckCall(const LocalMember& member, const Call& call) {
  const MemberStatus& status = member.consensus.status();
  const Method method = call.info().method;
  // Such a member cannot tell who the caller is, and would found nothing whoever it is.
  if (method == Method::kClusterInit && status.state == MemberState::kCatchingUp) {
    return Error(Code::kAlreadyExists, "this member is in a cluster already");
  }
  if (call.info().require_leader && status.leader == kNoMember) return errors::kNoLeader;
  if (status.learner && InfoOf(method).answered_by != AnsweredBy::kLearnersToo) {
    return errors::kNotForLearner;
  }
  // A relay wraps a request that is measured once it is unwrapped.
  if (call.request().size() > member.options.max_request_bytes && method != Method::kRelay) {
    return errors::kRequestTooLarge.Because(
        fmt::format("it has {} bytes, and --max-request-bytes is {}", call.request().size(),
                    member.options.max_request_bytes));
  }
  return {};
}
}  // namespace

RpcServer::RpcServer(const ServerOptions& options, KvStateMachine& machine, Consensus& consensus,
                     ServerEnv env)
    : machine_(machine),
      member_(options, machine.store(), consensus, std::move(env)),
      watches_(view_.history(),
               {[this] { return member_.Header(); }, [&consensus] { consensus.Wake(); }},
               {.progress_interval = options.watch_progress_interval}),
      feeds_(view_, *this, consensus, options.max_request_bytes),
      revision_before_turn_(machine.revision()) {
  view_.MarkOld();
  machine.SetObserver(this);
}

void RpcServer::Serve(CallPtr call) {
  quiet_from_ = member_.now + kQuietAfter;
  if (member_.RedirectIfUnable(*call)) return;
  HOLDFAST_TRY_OR_FINISH(call, CheckCall(member_, *call));
  const Method method = call->info().method;
  if (method == Method::kLeaseKeepAlive) return keep_alives_.Serve(call);
  if (InfoOf(method).permission == Permission::kAnybody) {
    return ServeWithoutPermission(std::move(call));
  }
  authorizer_.Admit(std::move(call), enqueue_);
}

// These methods need no permission, or check one for each thing that they carry.
void RpcServer::ServeWithoutPermission(CallPtr call) {
  using enum Method;
  switch (call->info().method) {
    case kAuthenticate:
      return ServeAuthenticate(handlers_, call);
    case kHealth:
      return ServeHealth(member_, call);
    case kMetrics:
      return ServeMetrics(handlers_, watches_.counts(), feeds_.feeds(), std::move(call));
    case kMemberList:
      return ServeMemberList(member_, authenticator_, call);
    case kStatus:
      return ServeStatus(member_, authenticator_, call);
    case kWatch: {
      std::unique_ptr<WatchGuard> guard = watch_guards_.For(call->info());
      return watches_.Serve(std::move(call), std::move(guard));
    }
    case kFeed:
    case kSurvey:
    case kRelay:
    case kFetch:
      return feeds_.Serve(std::move(call));
    default:
      return call->Finish(kNotServedByMember);
  }
}

void RpcServer::BeginTurn(Instant now) {
  member_.now = now;
  InvalidateStreamsIfDamaged();
  const MemberState state = member_.consensus.status().state;
  if (std::exchange(last_state_, state) != state && state != MemberState::kServing) EndStreams();
  // Renewals go first, so that they win over an expiry of the same turn.
  keep_alives_.Turn();
  authorizer_.Turn();
  leader_tasks_.Turn();
  writes_.Turn();
  queue_.BeginTurn();
}

Instant RpcServer::EndTurn(Instant now) {
  member_.now = now;
  Instant next = std::min(watches_.Turn(now), feeds_.Turn(now));
  view_.MarkOld();
  CollectGarbage();
  const bool steps_left = incremental_.Turn();
  InvalidateStreamsIfDamaged();
  if (steps_left) return now;
  next = std::min(next, queue_.next_turn());
  return member_.store.keys->has_garbage() ? std::min(next, std::max(now, next_collection_)) : next;
}

void RpcServer::EndStreams() {
  const MemberStatus& status = member_.consensus.status();
  // Once the streams have ended, their clients can no longer be told to list again.
  if (status.state == MemberState::kRepairing) OnCorruption();
  const Error error = errors::kUnhealthy.Because(member_.problem());
  watches_.EndAll(error, /*leaderless=*/status.leader == kNoMember);
  feeds_.EndAll(error);
  keep_alives_.RedirectAll(error.detail);
  if (!MayAnswer(status.state, Method::kRange)) incremental_.RedirectAll(error.detail);
}

// Streams must be sent the changes so far while the history and their permissions still stand.
void RpcServer::BeforeCommand(Op op) {
  quiet_from_ = member_.now + kQuietAfter;
  if (MayCompact(op)) watches_.Dispatch();
  if (MayCompact(op) || MayChangeAccess(op)) feeds_.Dispatch();
}

void RpcServer::OnAccessChanged() {
  watches_.AccessChanged();
  feeds_.AccessChanged();
  queue_.Prune();
}

// Watches check their permissions again here, and feeds end.
void RpcServer::OnKeysReplaced() {
  invalidated_ = false;
  view_.MarkOld();
  watches_.HistoryReplaced();
  feeds_.HistoryReplaced();
}

void RpcServer::OnCorruption() {
  invalidated_ = member_.store.keys->damage().has_value();
  const std::string reason(kStateDamaged);
  watches_.InvalidateStreams();
  watches_.EndAll(errors::kUnhealthy.Because(reason), /*leaderless=*/false);
  feeds_.EndAll(errors::kCorrupt.Because(reason));
  keep_alives_.RedirectAll(reason);
  incremental_.RedirectAll(reason);
}

// A read finds damage when it verifies a record's checksum.
void RpcServer::InvalidateStreamsIfDamaged() {
  if (member_.store.keys->damage() && !invalidated_) OnCorruption();
}

Duration RpcServer::rest() const { return member_.now < quiet_from_ ? kRest : Duration(); }

// Frees a slice of the history that has been compacted.
void RpcServer::CollectGarbage() {
  MvccStore& keys = *machine_.store().keys;
  const Revision before = std::exchange(revision_before_turn_, keys.revision());
  if (!keys.has_garbage()) return;
  std::size_t slice = 2 * ChangesAfter(keys, before);
  if (member_.now >= next_collection_) {
    next_collection_ = member_.now + rest();
    slice += kGarbageSlice;
  }
  if (slice > 0) keys.CollectGarbage(slice);
}
}  // namespace holdfast
