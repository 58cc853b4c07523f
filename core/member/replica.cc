#include "core/member/replica.h"

#include <algorithm>
#include <vector>

#include "core/api/errors.h"
#include "core/cluster/bootstrap.h"

namespace holdfast {
namespace {
constexpr Duration kClockEntryInterval = 500ms;
constexpr Duration kIdleClockEntryInterval = 2s;
constexpr Duration kMaxWallClockDifference = 1min;

// This member's time since 1970, unless a majority of the voters say that it is far off. Revisions'
// times never go back, so one write by a clock that is a year ahead would spoil a year of them.
Duration AgreedWallTime(Duration own, Instant now, const FailureDetector& peers,
                        const Membership& membership) {
  std::vector<Duration> differing;
  for (const auto& [id, link] : peers.all()) {
    const Duration reported(link.health_report.wall_time());
    const Duration theirs = reported + (now - link.their_clock_at);
    if (link.up && reported > 0s && std::chrono::abs(theirs - own) > kMaxWallClockDifference &&
        membership.IsVoter(id)) {
      differing.push_back(theirs);
    }
  }
  if (differing.empty() || differing.size() < membership.quorum()) return own;
  std::ranges::sort(differing);
  return differing[(differing.size() - 1) / 2];
}
}  // namespace

Replica::Replica(const MemberOptions& options, const ServerOptions& server, const Env& env,
                 Recovery recovery, Instant now)
    : env_(env),
      identity_(std::move(recovery.identity)),
      machine_(std::move(recovery.machine)),
      now_(now),
      transport_(env.network, identity_.stored.cluster, identity_.stored.member),
      events_(env.log, env.RandomId(), transport_.self(), options.name,
              [this] { return env_.WallTime(now_); }),
      node_(options, env, transport_, events_, *machine_, std::move(recovery.node), now),
      raft_(node_.raft()),
      stale_dir_(raft_),
      peers_(options, env, raft_, stale_dir_, transport_, events_, identity_.Token()),
      health_(options, env, node_, stale_dir_, peers_, events_),
      lifecycle_(options, node_, peers_, health_),
      admission_(options, env, identity_, node_, transport_),
      foreign_(options, identity_, node_, peers_, lifecycle_, transport_, env.log),
      publisher_(options, node_, identity_.stored.directory),
      controller_(options, node_, peers_, health_, events_, identity_.founders.voters()),
      cluster_calls_(env, node_, events_, transport_.cluster()),
      repairer_(options, env, identity_.stored, node_, *machine_, peers_, health_, transport_,
                events_),
      diagnostics_(options, env, node_, *machine_, peers_, health_, transport_, events_),
      server_(
          server, *machine_, *this,
          {env.log, env.audit, env.hasher, env.random_bytes, env.boot_clock, env.read_clock,
           [this] { return AgreedWallTime(env_.WallTime(now_), now_, peers_, raft_.membership()); },
           env.certificates}) {
  status_.cluster = transport_.cluster();
  status_.ancestors = AncestorsOf(identity_.record);
  status_.self = raft_.self();
  if (!recovery.repair.empty()) {
    health_.CountRepair(recovery.repair);
    events_.Record(event::kRepair, LogLevel::kError,
                   recovery.repair + "; fetching what it held from peers");
  }
  while (node_.may_apply()) Apply();
  lifecycle_.OnReplayed();
  UpdateStatus();
}

// All that arrived together shares one append and one sync, and is sent to the peers in batches. So
// every phase that can propose comes before Replicate.
Instant Replica::Turn(Instant now, Duration lag, PeerInput input) {
  // First, so that a pause of this process is not taken for the silence of its peers.
  AdvanceTime(now, lag);
  // Before any timeout is acted on, as the heartbeat that is awaited may be among these.
  Receive(std::move(input));
  before_replicate_ = true;
  server_.BeginTurn(now);
  before_replicate_ = false;
  const Instant scrub_due = Decide();
  // Before applying, so that the disk and the followers work while this member applies.
  Replicate();
  Apply();
  // Last, as snapshots, events and watchers all follow from what was applied.
  const Instant due = Finish();
  return std::max(now, std::min({scrub_due, due, server_.EndTurn(now)}));
}

void Replica::AdvanceTime(Instant now, Duration lag) {
  now_ = now;
  const bool paused = lag > raft_.timing().heartbeat / 2;
  node_.SetTime(now, paused ? lag : Duration());
  health_.RecordLag(lag);
  if (paused) {
    peers_.DiscountPause(lag);
    lifecycle_.DiscountPause(lag);
  }
  UpdateStatus();
}

void Replica::Receive(PeerInput input) {
  for (Envelope& envelope : input.messages) {
    foreign_.OnMessage(envelope);
    if (!admission_.Admit(envelope)) continue;
    transport_.CountReceived(envelope);
    Dispatch(envelope);
  }
  for (const std::string& url : input.refused_urls) {
    const MemberId id = transport_.MemberAt(url);
    if (id == kNoMember) continue;
    stale_dir_.OnRefused(id);
    if (peers_.OnRefused(id)) next_tick_ = {};
    if (id == raft_.leader()) node_.SuspectLeader();
  }
  for (peer::PeerMessage& message : transport_.TakeOwn()) {
    Envelope own{transport_.cluster(), raft_.self(), raft_.self(), {}, std::move(message)};
    Dispatch(own);
  }
}

// Each module takes the kinds of message that are its own.
void Replica::Dispatch(Envelope& envelope) {
  if (envelope.message.has_ping()) return OnPing(envelope.from, envelope.message.ping());
  if (envelope.raft && !stale_dir_.OnRaftMessage(*envelope.raft)) return;
  diagnostics_.OnMessage(envelope);
  repairer_.OnMessage(envelope.from, envelope.message);
  node_.OnMessage(envelope);
}

void Replica::OnPing(MemberId from, const peer::Ping& ping) {
  if (stale_dir_.OnPing(from, ping)) {
    node_.Abstain();
    lifecycle_.CatchUpAgain();
    health_.CountRepair("its data directory was an old copy");
    events_.Announce(event::kRepair, LogLevel::kError,
                     "this member started from an old copy of its data directory, as " +
                         raft_.membership().NameOf(from) +
                         " shows. It does not vote or serve until it has caught up");
    UpdateStatus();
  }
  if (!stale_dir_.IsLatestRun(from, ping.disk().incarnation())) node_.ForgetAcknowledgements(from);
  health_.OnPing(from, ping);
  const bool nearly_due = from == raft_.leader() && next_tick_ - now_ < TickInterval() * 3 / 4;
  if (peers_.OnPing(from, ping) || nearly_due) next_tick_ = {};
}

// Returns when the next slice of a scrub is due.
Instant Replica::Decide() {
  const Instant scrub_due = repairer_.Flush();
  const Instant heartbeat = raft_.leading() != nullptr ? raft_.leading()->next_heartbeat : kNever;
  if (now_ >= std::min(next_tick_, heartbeat)) Tick();
  if (const auto installed = node_.InstallSnapshot()) repairer_.OnInstalled(*installed);
  lifecycle_.AskWhetherCaughtUp();
  node_.FlushRequests();
  controller_.Flush();
  return scrub_due;
}

// The health of this member and its peers comes first, as the others decide by it.
void Replica::Tick() {
  if (const auto lost = stale_dir_.KnownLoss(lifecycle_.caught_up()))
    node_.ResumeVoting(lost->term, lost->end);
  health_.Tick(lifecycle_.stopping());
  // A leader that has stopped hearing this member may go on being heard for a while.
  if (peers_.JustLost(raft_.leader())) node_.SuspectLeader();
  node_.SetTiming(health_.timing());
  controller_.Tick();
  publisher_.Tick();
  foreign_.Tick();
  repairer_.Tick();
  AppendClockEntry();
  const bool follows = raft_.leader() != kNoMember && raft_.leading() == nullptr;
  next_tick_ = now_ + TickInterval() * (follows ? 9 : 8) / 8;
}

// Waking is most of what an idle member costs. So the leader ticks along with its heartbeats, and a
// follower waits a little longer, to tick when the leader's ping has woken it anyway.
Duration Replica::TickInterval() const {
  return std::min<Duration>(raft_.timing().heartbeat, 100ms);
}

// An empty entry records the replicated clock, is where digests are compared, and tries the disks.
void Replica::AppendClockEntry() {
  if (!raft_.accepting()) return;
  const bool busy = machine_->NeedsClock() || raft_.log().last_index() > clock_entry_;
  if (now_ - clock_entry_at_ < (busy ? kClockEntryInterval : kIdleClockEntryInterval)) return;
  node_.AppendNoOp({});
  clock_entry_ = raft_.log().last_index();
  clock_entry_at_ = now_;
}

void Replica::Replicate() {
  node_.Replicate(/*closing=*/lifecycle_.stopping());
  health_.ObserveRole();
  // Proposals and reads may have been waiting for a leader.
  if (raft_.leader() != kNoMember &&
      (raft_.leader() != status_.leader || raft_.term() != status_.term))
    Wake();
  UpdateStatus();
}

void Replica::Apply() {
  node_.Apply([this](const LogEntry& entry) {
    repairer_.OnApplied(entry);
    if (node_.corrupt() || entry.kind == EntryKind::kMembership) UpdateStatus();
  });
  cluster_calls_.Flush();
}

Instant Replica::Finish() {
  const Instant due = node_.Finish();
  lifecycle_.Finish(admission_.removed());
  UpdateStatus();
  CheckExit();
  diagnostics_.Flush(exit_);
  return transport_.has_own() ? now_ : std::min(due, next_tick_);
}

void Replica::UpdateStatus() {
  const MemberInfo* self = raft_.membership().Find(raft_.self());
  const Lifecycle::Condition condition = lifecycle_.condition();
  status_.state = condition.state;
  status_.problem.reset();
  if (condition.state != MemberState::kServing) status_.problem.emplace(condition.reason);
  status_.leader = raft_.leader();
  status_.term = raft_.term();
  status_.committed = raft_.committed();
  status_.feature_level = raft_.applied_membership().feature_level;
  status_.learner = self != nullptr && self->learner && !self->joining && !self->standby;
  status_.corrupt = node_.corrupt();
  // Holders need time to find the new leader, and those cut off with the old one to give up on it.
  status_.may_expire = raft_.accepting() && !node_.corrupt() &&
                       now_ - raft_.leading()->active_since >= raft_.timing().election;
}

// Only here does a running member wait for its disk.
void Replica::CheckExit() {
  for (const auto* exit :
       {&node_.exit(), &health_.exit(), &repairer_.exit(), &foreign_.exit(), &lifecycle_.exit()}) {
    if (*exit) exit_ = *exit;
  }
  Status written;
  if (!foreign_.fenced().empty()) {
    storage::MemberIdentity stored = identity_.stored;
    stored.fenced = foreign_.fenced();
    exit_ = {ExitCode::kRejoin, stored.fenced};
    written = storage::WriteIdentity(env_.files, stored);
  } else if (exit_ && exit_->code == ExitCode::kRejoin) {
    std::vector<std::string> contacts;
    for (const MemberInfo& member : raft_.membership().members)
      contacts.push_back(member.peer_urls.front());
    written = PrepareToRejoin(env_, contacts);
  }
  if (!written.ok()) exit_ = {ExitCode::kDiskFailed, written.error().message};
}

void Replica::Stop() {
  if (lifecycle_.stopping()) return;
  events_.Record(event::kStop, LogLevel::kInfo, "stopping, as asked");
  lifecycle_.Stop();
  next_tick_ = {};
}

bool Replica::current() const {
  return status_.state == MemberState::kServing && status_.leader != kNoMember &&
         !machine_->damage();
}

// A call may have waited since the server let it in.
bool Replica::TakesRequests() const {
  const MemberState state = lifecycle_.condition().state;
  return !stopped() && (state == MemberState::kServing || state == MemberState::kDegraded);
}

void Replica::Propose(std::string command, CallPtr call, bool urgent,
                      std::function<void(Result<Outcome>)> done) {
  if (!TakesRequests()) return done(errors::kStopped);
  if (node_.wal().full() && raft_.leading() != nullptr &&
      peers_.reachable_voters() <= raft_.membership().quorum())
    return done(errors::kNoSpace.Because("the leader's disk is full"));
  node_.Propose(EntryKind::kCommand, std::move(command), std::move(call), urgent, std::move(done));
  Wake();
}

void Replica::ReadIndex(std::function<void(const Status&)> done) {
  if (!TakesRequests()) return done(errors::kStopped);
  node_.ReadIndex(std::move(done));
  if (!before_replicate_) Wake();
}

void Replica::ServeCluster(CallPtr call, bool brief) {
  const Method method = call->info().method;
  if (method == Method::kResync || method == Method::kVerify) {
    repairer_.Serve(call);
  } else if (method == Method::kClusterInit) {
    call->Finish(Error(Code::kAlreadyExists, "this member is in a cluster already"));
  } else {
    cluster_calls_.Serve(call, brief);
  }
  Wake();
}

void Replica::DescribePeerStatus(holdfastpb::DescribeResponse& out) const {
  repairer_.Describe(out);
  diagnostics_.DescribePeerStatus(out);
}
}  // namespace holdfast
