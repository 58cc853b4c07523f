#include "core/server/rpc_server.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/auth/authorize.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/import_calls.h"
#include "core/server/handlers/keep_alives.h"
#include "core/server/handlers/node_calls.h"
#include "core/server/leader_tasks.h"
#include "core/server/streams/feed_server.h"
#include "core/server/streams/live_view.h"
#include "core/server/streams/watch_guards.h"
#include "core/state/apply/apply.h"
#include "core/state/machine/state_copies.h"

namespace holdfast {
namespace {
// A request takes several turns on several members, and would wait for a slice in each of them.
constexpr Duration kRest = 1ms;
constexpr Duration kQuietAfter = 100ms;
// A turn also frees more changes than it made, so sweeping keeps up.
constexpr std::size_t kSweepSlice = 128;
constexpr std::size_t kMaxSweepSlice = 32 << 10;

std::size_t ChangesAfter(const MvccStore& keys, Revision revision) {
  std::size_t changes = 0;
  keys.ScanChanges(revision + 1, 0,
                   [&](const Record& /*record*/) { return ++changes < kMaxSweepSlice; });
  return changes;
}

// The other members have applied the command all the same.
Error OutcomeUnknown() { return errors::kTimedOut.Because(std::string(kDistrusted)); }

// What can be refused without knowing the caller.
Status CheckCall(const Serving& serving, const Call& call) {
  const MemberStatus& standing = serving.consensus.status();
  if (call.info().require_leader && standing.leader == kNoMember) return errors::kNoLeader;
  if (standing.learner && InfoOf(call.info().method).answered_by != AnsweredBy::kLearnersToo) {
    return errors::kNotForLearner;
  }
  // A relay wraps a request that is measured once it is unwrapped.
  if (call.request().size() > serving.options.max_request_bytes &&
      call.info().method != Method::kRelay) {
    return errors::kRequestTooLarge.Because(
        fmt::format("it has {} bytes, and --max-request-bytes is {}", call.request().size(),
                    serving.options.max_request_bytes));
  }
  return {};
}
}  // namespace

struct RpcServer::Parts {
  Parts(RpcServer& frontend, const ServerOptions& options, Consensus& consensus, ServerEnv world)
      : serving(options, consensus, std::move(world)),
        watches(view.history(),
                {[this] { return serving.Header(); }, [&consensus] { consensus.Wake(); }},
                {.progress_interval = options.watch_progress_interval}),
        feeds(view, frontend, consensus, options.max_request_bytes) {}

  void ServeOpen(CallPtr call);
  void Dispatch(Request request);
  void InvalidateStreams();
  void Sweep();
  [[nodiscard]] Duration rest() const { return serving.now < quiet_from ? kRest : Duration(); }
  void NoteCaller() { quiet_from = serving.now + kQuietAfter; }
  // The store has other keys: from a snapshot, or from an import.
  void KeysReplaced() {
    disowned = false;
    view.MarkOld();
    watches.HistoryReplaced();
    feeds.HistoryReplaced();
  }
  void DisownIfDamaged() {
    if (serving.store.keys->damage() && !std::exchange(disowned, true)) InvalidateStreams();
  }

  Serving serving;
  Passwords passwords{serving};
  Authenticator identifier{serving, passwords};
  Authorizer door{serving, identifier};
  FairQueue lanes{serving, [this](Request request) { Dispatch(std::move(request)); }};
  const Authorizer::Next to_lanes = [this](Request request) { lanes.Submit(std::move(request)); };
  Writes writes{serving, door, lanes};
  Jobs jobs{serving, door};
  Desk desk{serving, door, lanes, writes, jobs, passwords};
  KeepAlives keep_alives{serving, door};
  LeaderTasks chores{serving};
  LiveView view{serving, identifier};
  WatchGuards guards{serving, identifier};
  WatchHub watches;
  FeedServer feeds;
  MemberState last_state = MemberState::kServing;
  bool disowned = false;  // For the damage in the present state.
  Revision before_turn;
  Instant quiet_from;
  Instant next_sweep;
};

// The methods that need no right, or that check rights of their own for each part.
void RpcServer::Parts::ServeOpen(CallPtr call) {
  using enum Method;
  switch (call->info().method) {
    case kAuthenticate:
      return ServeAuthenticate(desk, call);
    case kHealth:
      return ServeHealth(serving, call);
    case kMetrics:
      return ServeMetrics(serving, watches.counts(), feeds.feeds(), *call);
    case kMemberList:
      return identifier.IdentifyIfAny(call, [this, call](bool known) {
        if (serving.TurnAwayIfDistrusted(*call)) return;
        serving.consensus.ServeCluster(call, /*brief=*/!known);
      });
    case kStatus:
      // Without a store that says whether auth is on, nobody can be told the sizes.
      if (!MayAnswer(serving.state(), kDescribe)) return ServeStatus(serving, *call, true);
      return identifier.IdentifyIfAny(
          call, [this, call](bool known) { ServeStatus(serving, *call, !known); });
    case kWatch: {
      std::unique_ptr<WatchGuard> guard = guards.For(call->info());
      return watches.Serve(std::move(call), std::move(guard));
    }
    case kFeed:
    case kSurvey:
    case kRelay:
    case kFetch:
      return feeds.Serve(std::move(call));
    default:
      return call->Finish(Error(Code::kUnimplemented, "holdfast: not served by a member"));
  }
}

void RpcServer::Parts::Dispatch(Request request) {
  if (!door.Review(request)) return;
  using enum Method;
  switch (request.method()) {
    case kRange:
    case kRangeStream:
      return ServeRange(desk, std::move(request));
    case kPut:
      return ServePut(desk, std::move(request));
    case kDeleteRange:
      return ServeDeleteRange(desk, std::move(request));
    case kTxn:
      return ServeTxn(desk, std::move(request));
    case kCompact:
      return ServeCompact(desk, std::move(request));
    case kLeaseGrant:
      return writes.ProposeGrowth(std::move(request));
    case kLeaseRevoke:
    case kOpenSession:
      return writes.Propose(std::move(request));
    case kLeaseTimeToLive:
      return ServeTimeToLive(desk, std::move(request));
    case kLeaseLeases:
      return ServeLeaseList(desk, std::move(request));
    case kMemberAdd:
    case kMemberRemove:
    case kMemberUpdate:
    case kMemberPromote:
    case kMoveLeader:
    case kResync:
    case kVerify:
    case kClusterInit:
      return ServeClusterChange(desk, std::move(request));
    case kAlarm:
      return ServeAlarm(desk, std::move(request));
    case kDefragment:
      return ServeDefragment(desk, std::move(request));
    case kHash:
      return ServeHash(desk, request);
    case kHashKV:
      return ServeHashKv(desk, std::move(request));
    case kSnapshot:
      return ServeSnapshot(desk, std::move(request));
    case kDowngrade:
      return ServeDowngrade(request);
    case kImport:
      return ServeImport(desk, std::move(request));
    case kDescribe:
      return ServeDescribe(serving, request);
    case kEvents:
      return ServeEvents(serving, *request.call);
    case kAuthStatus:
    case kUserGet:
    case kUserList:
    case kRoleGet:
    case kRoleList:
    case kTenantGet:
    case kTenantList:
    case kTokenList:
    case kProxyGrants:
    case kExplain:
      return ServeAccessQuery(desk, std::move(request));
    default:
      // All other commands change access.
      if (OpOf(request.method())) return ServeAccessChange(desk, std::move(request));
      return request.call->Finish(Error(Code::kUnimplemented, "holdfast: not served by a member"));
  }
}

void RpcServer::Parts::InvalidateStreams() {
  const std::string reason(kDistrusted);
  watches.InvalidateStreams();
  watches.EndAll(errors::kUnhealthy.Because(reason), /*leaderless=*/false);
  feeds.EndAll(errors::kCorrupt.Because(reason));
  keep_alives.DismissAll(reason);
  jobs.DismissAll(reason);
}

void RpcServer::Parts::Sweep() {
  MvccStore& keys = *serving.store.keys;
  const Revision before = std::exchange(before_turn, keys.revision());
  if (!keys.sweepable()) return;
  std::size_t slice = 2 * ChangesAfter(keys, before);
  if (serving.now >= next_sweep) {
    next_sweep = serving.now + rest();
    slice += kSweepSlice;
  }
  if (slice > 0) keys.Sweep(slice);
}

RpcServer::RpcServer(ServerOptions options, Consensus& consensus, ServerEnv world)
    : parts_(std::make_unique<Parts>(*this, options, consensus, std::move(world))) {}

RpcServer::~RpcServer() = default;

void RpcServer::Serve(CallPtr call) {
  Parts& parts = *parts_;
  parts.NoteCaller();
  if (parts.serving.TurnAwayIfDistrusted(*call)) return;
  HOLDFAST_TRY_OR_FINISH(call, CheckCall(parts.serving, *call));
  const Method method = call->info().method;
  // Such a member cannot tell who the caller is, and founds nothing whoever it is.
  if (method == Method::kClusterInit && parts.serving.state() == MemberState::kCatchingUp) {
    return call->Finish(Error(Code::kAlreadyExists, "this member is in a cluster already"));
  }
  if (method == Method::kLeaseKeepAlive) return parts.keep_alives.Serve(call);
  if (InfoOf(method).permission == Permission::kAnybody) return parts.ServeOpen(std::move(call));
  parts.door.Admit(std::move(call), parts.to_lanes);
}

bool RpcServer::Understands(const LogEntry& entry) const {
  return entry.kind != EntryKind::kCommand || DecodeCommand(entry.data.view()).has_value();
}

Result<Outcome> RpcServer::Apply(const LogEntry& entry, bool wanted) {
  Parts& parts = *parts_;
  Store& store = parts.serving.store;
  if (entry.kind != EntryKind::kCommand) return Outcome{store.keys->revision(), {}};
  if (store.keys->damage()) return OutcomeUnknown();
  parts.NoteCaller();
  const std::optional<Command> command = DecodeCommand(entry.data.view());
  HOLDFAST_CHECK(command.has_value());
  const bool compacts = MayCompact(command->op);
  if (compacts) parts.watches.Dispatch();
  if (compacts || MayChangeAccess(command->op)) parts.feeds.Dispatch();
  const std::uint64_t generation = store.access.generation();
  const MvccStore* const keys = store.keys.get();
  Result<Answer> answer = ApplyCommand(store, *command, {entry.index, entry.clock}, wanted);
  if (store.keys.get() != keys) parts.KeysReplaced();
  parts.DisownIfDamaged();
  if (compacts && answer.ok()) parts.feeds.Compacted();
  if (store.access.generation() != generation) {
    parts.watches.AccessChanged();
    parts.feeds.AccessChanged();
    parts.lanes.Prune();
  }
  if (store.keys->damage() || (wanted && parts.serving.distrusted())) return OutcomeUnknown();
  HOLDFAST_TRY(answer);
  return Outcome{answer->revision, std::move(answer->body)};
}

std::unique_ptr<StateReader> RpcServer::Pin() { return PinState(parts_->serving.store); }

std::unique_ptr<StateLoader> RpcServer::Load() {
  return LoadState(parts_->serving.store, [&parts = *parts_] { parts.KeysReplaced(); });
}

std::size_t RpcServer::bytes() const {
  const Store& store = parts_->serving.store;
  return static_cast<std::size_t>(store.bytes()) + store.sessions.bytes();
}

// With auth on, there may be logins, of which the state knows nothing.
bool RpcServer::NeedsClock() const {
  const Store& store = parts_->serving.store;
  return !store.leases.all().empty() || store.sessions.size() > 0 ||
         store.access.tables().enabled || store.access.next_token_expiry() != ClusterTime::max();
}

Duration RpcServer::rest() const { return parts_->rest(); }

void RpcServer::BeginTurn(Instant now) {
  Parts& parts = *parts_;
  parts.serving.now = now;
  const MemberStatus& standing = parts.serving.consensus.status();
  parts.DisownIfDamaged();
  if (std::exchange(parts.last_state, standing.state) != standing.state &&
      standing.state != MemberState::kServing) {
    // Once the streams have ended, their clients can no longer be told to list again.
    if (standing.corrupt) parts.InvalidateStreams();
    const Error error = errors::kUnhealthy.Because(parts.serving.problem());
    parts.watches.EndAll(error, /*leaderless=*/standing.leader == kNoMember);
    parts.feeds.EndAll(error);
    parts.keep_alives.DismissAll(error.detail);
    if (!MayAnswer(standing.state, Method::kRange)) parts.jobs.DismissAll(error.detail);
  }
  // Renewals go first, so that they win over an expiry of the same turn.
  parts.keep_alives.Propose();
  parts.chores.Turn();
  parts.lanes.BeginTurn();
}

Instant RpcServer::EndTurn(Instant now) {
  Parts& parts = *parts_;
  parts.serving.now = now;
  const Instant next = std::min(parts.watches.Turn(now), parts.feeds.Turn(now));
  parts.view.MarkOld();
  parts.Sweep();
  const bool jobs_left = parts.jobs.Turn();
  parts.DisownIfDamaged();
  if (jobs_left || parts.lanes.ready()) return now;
  return store().keys->sweepable() ? std::min(next, std::max(now, parts.next_sweep)) : next;
}

std::array<std::uint64_t, kTableNames.size()> RpcServer::digests() const {
  return parts_->serving.store.digests();
}

std::unique_ptr<StateScan> RpcServer::Scan() { return ScanState(store()); }

std::optional<std::string> RpcServer::damage() const {
  return parts_->serving.store.keys->damage();
}

void RpcServer::InvalidateStreams() { parts_->InvalidateStreams(); }

void RpcServer::SetCorruptAlarm(bool raised) { parts_->chores.SetCorruptAlarm(raised); }

Revision RpcServer::Rebase(std::int64_t jump) {
  store().keys->Rebase(jump);
  store().sessions = {};
  store().alarms.clear();
  return revision();
}

std::vector<std::string> RpcServer::alarms() const { return RaisedAlarms(parts_->serving.store); }

void RpcServer::DescribeProxies(holdfastpb::DescribeResponse& out) const {
  parts_->feeds.Describe(out);
}

std::uint64_t RpcServer::keys() const {
  return static_cast<std::uint64_t>(parts_->serving.store.keys->tree().totals().keys);
}

Store& RpcServer::store() { return parts_->serving.store; }

Revision RpcServer::revision() const { return parts_->serving.store.keys->revision(); }

std::uint64_t RpcServer::digest() const { return parts_->serving.store.digest(); }
}  // namespace holdfast
