#include "core/member/replica.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/diagnostics/describe.h"

namespace holdfast {
namespace {
constexpr std::size_t kApplyBytesPerTurn = 1 << 20;
constexpr Duration kTickInterval = 500ms;
constexpr Duration kIdleTickInterval = 2s;
// A removed member lingers this long, to answer the call that removed it.
constexpr Duration kFarewell = 200ms;

Context MakeContext(const MemberOptions& options, const Env& world,
                    const storage::MemberIdentity& identity, Recovery& recovery, Instant now) {
  const std::uint64_t process = world.RandomId();
  const LogIndex applied = recovery.raft.base.mark.index;
  return {.options = options,
          .world = world,
          .identity = identity,
          .charter = recovery.charter,
          .process = process,
          .raft = raft::Raft(identity.member, process, std::move(recovery.raft), now),
          .post = PeerTransport(world.network, identity.cluster, identity.member),
          .now = now,
          .applied = applied,
          .timing = {},
          .exit = {},
          .copied_from = recovery.copied_from,
          .repairs = recovery.repair.empty() ? 0U : 1U,
          .last_repair = recovery.repair};
}
}  // namespace

Replica::Replica(const MemberOptions& options, const Env& world,
                 const storage::MemberIdentity& identity, Recovery recovery, StateMachine& machine,
                 Inspectable& inspectable, Instant now)
    : context_(MakeContext(options, world, identity, recovery, now)),
      machine_(machine),
      log_(context_, std::move(recovery.log)),
      rollback_(context_.raft),
      links_(context_, rollback_, ClusterToken(context_)),
      vitals_(context_, links_, log_),
      succession_(context_, links_, vitals_),
      roster_(context_, links_),
      intake_(context_, std::bind_front(&ConfChanger::Enqueue, &roster_)),
      proposals_(context_, intake_),
      barriers_(context_),
      doorman_(context_, links_, proposals_),
      cluster_calls_(context_, proposals_, barriers_),
      saver_(context_, machine, log_, recovery.snapshot_bytes),
      sender_(context_, machine),
      receiver_(context_, machine),
      healer_(context_, inspectable, links_, proposals_, barriers_, saver_, receiver_),
      reporter_(context_, links_, inspectable),
      had_leader_(now) {
  standing_.ancestors = AncestorsOf(context_.charter);
  FollowMembership();
  UpdateStanding();
}

void Replica::CatchUp() {
  while (context_.applied < context_.raft.committed() && !context_.exit && !context_.corrupt)
    ApplySlice();
  caught_up_ = context_.applied > LogIndex() && !context_.raft.owes_entries() &&
               context_.applied_membership().Find(context_.self()) != nullptr;
  UpdateStanding();
}

void Replica::ConfirmCaughtUp() {
  if (const auto debt = rollback_.KnownDebt()) context_.raft.ResumeVoting(debt->term, debt->end);
  if (caught_up_ || stopped_ || context_.corrupt || std::exchange(confirming_, true)) return;
  barriers_.Add([this](const Status& status) {
    confirming_ = false;
    caught_up_ = status.ok();
    UpdateStanding();
    Wake();
  });
}

void Replica::ReportBackup(const BackupReport& report) {
  const std::string before = std::exchange(context_.backup_problem, report.problem);
  if (!report.problem.empty()) {
    ++tallies_.backups_failed;
    const std::string text = "a backup failed: " + report.problem;
    before != report.problem ? context_.Announce(event::kBackup, LogLevel::kError, text)
                             : context_.log().Fault(text);
    return;
  }
  tallies_.newest_backup = report.saved_at;
  if (!report.saved.empty()) context_.log().Info("saved the backup " + report.saved);
  if (!before.empty()) context_.Announce(event::kBackup, LogLevel::kInfo, "backups work again");
}

void Replica::BeginTurn(Instant now, Duration lag) {
  context_.now = now;
  context_.raft.SetTime(now);
  vitals_.NoteLag(lag);
  if (lag > context_.timing.heartbeat / 2) {
    context_.raft.Excuse(lag);
    links_.Excuse(lag);
    had_leader_ = std::min(had_leader_ + lag, now);
  }
  if (lag > context_.timing.election) returned_ = now;
  log_.Collect();
  UpdateStanding();
}

void Replica::OnMessage(Envelope envelope) {
  if (!doorman_.Screen(envelope)) return;
  context_.post.NoteReceived(envelope);
  if (!reporter_.OnMessage(envelope)) Dispatch(envelope);
}

void Replica::Dispatch(Envelope& envelope) {
  peer::PeerMessage& note = envelope.note;
  if (envelope.raft) {
    if (rollback_.OnRaftMessage(*envelope.raft)) context_.raft.Step(std::move(*envelope.raft));
  } else if (note.has_ping()) {
    if (rollback_.OnPing(envelope.from, note.ping())) {
      context_.raft.Abstain();
      caught_up_ = false;
      ++context_.repairs;
      context_.last_repair = "its data directory was an old copy";
      context_.Announce(event::kRepair, LogLevel::kError,
                        "this member started from an old copy of its data directory, as " +
                            context_.NameOf(envelope.from) +
                            " shows. It does not vote or serve until it has caught up");
      UpdateStanding();
    }
    if (links_.OnPing(envelope.from, note.ping())) next_review_ = {};
    vitals_.OnPing(envelope.from, note.ping());
    if (envelope.from == context_.raft.leader() &&
        next_review_ - context_.now < ReviewInterval() * 3 / 4)
      next_review_ = {};
  } else if (note.has_forward()) {
    intake_.OnForward(envelope.from, *note.mutable_forward());
  } else if (note.has_rejection()) {
    proposals_.OnRejection(note.rejection());
  } else if (note.has_piece()) {
    receiver_.OnPiece(envelope.from, *note.mutable_piece());
  } else if (note.has_piece_ack()) {
    sender_.OnAck(envelope.from, note.piece_ack());
  } else if (note.has_snapshot_wanted()) {
    sender_.OnWanted(envelope.from, note.snapshot_wanted());
  } else {
    healer_.OnNote(envelope.from, note);
  }
}

void Replica::OnRefused(const std::string& url) {
  const MemberId id = context_.post.MemberAt(url);
  rollback_.OnRefused(id);
  if (links_.OnRefused(id)) next_review_ = {};
  if (id != kNoMember && id == context_.raft.leader()) context_.raft.SuspectLeader();
}

void Replica::Review() {
  vitals_.Review(/*unable=*/stop_by_ != kNever);
  // A leader that has stopped hearing us may go on being heard for a while.
  if (links_.JustLost(context_.raft.leader())) context_.raft.SuspectLeader();
  context_.timing = vitals_.timing();
  context_.raft.SetTiming(context_.timing);
  succession_.Review();
  roster_.Review();
  doorman_.Review();
  healer_.Review();
  Tick();
  const bool follows = context_.raft.leader() != kNoMember && context_.raft.leading() == nullptr;
  next_review_ = context_.now + ReviewInterval() * (follows ? 9 : 8) / 8;
}

// Waking is most of what an idle member costs. So the leader reviews along with its heartbeats, and
// a follower waits a little longer, to do so when the leader's ping has woken it anyway.
Duration Replica::ReviewInterval() const {
  return std::min<Duration>(context_.timing.heartbeat, 100ms);
}

// An empty entry records the replicated clock, is where digests are compared, and tries the disks.
void Replica::Tick() {
  raft::Raft& raft = context_.raft;
  if (!raft.accepting()) return;
  const RaftLog& log = raft.log();
  const bool busy = machine_.NeedsClock() || log.last() > ticked_;
  if (context_.now - ticked_at_ < (busy ? kTickInterval : kIdleTickInterval)) return;
  raft.Propose(EntryKind::kEmpty, {}, {});
  ticked_ = log.last();
  ticked_at_ = context_.now;
}

Instant Replica::EndTurn() {
  raft::Raft& raft = context_.raft;
  for (peer::PeerMessage& note : context_.post.TakeOwn()) {
    Envelope envelope{
        context_.identity.cluster, context_.self(), context_.self(), {}, std::move(note)};
    Dispatch(envelope);
  }
  const Instant healer_due = healer_.Flush();
  const Instant heartbeat = raft.leading() != nullptr ? raft.leading()->next_heartbeat : kNever;
  if (context_.now >= std::min(next_review_, heartbeat)) Review();
  if (auto arrival = receiver_.Flush()) Install(std::move(*arrival));
  ConfirmCaughtUp();
  proposals_.Flush();
  roster_.Flush();
  barriers_.Flush();
  sender_.Flush();
  raft.Flush();
  // The disk and the followers get to work before this member turns to applying.
  log_.Flush(/*closing=*/stop_by_ != kNever);
  FollowMembership();
  for (const raft::Message& message : raft.TakeMessages()) context_.post.Send(message);
  context_.world.network.Flush();

  FollowLeader();
  UpdateStanding();
  ApplySlice();
  if (context_.corrupt) UpdateStanding();
  barriers_.Release();
  cluster_calls_.Flush();
  const Instant saver_due = saver_.Flush();
  const MemberOptions& options = context_.options;
  raft.Trim(context_.applied, options.least_tail_bytes,
            std::max(options.most_tail_bytes, machine_.bytes() / 2));
  WindDown();
  reporter_.Flush();
  if ((context_.applied < raft.committed() && !context_.corrupt) || context_.post.has_own())
    return context_.now;
  return std::min({next_review_, raft.NextDeadline(), healer_due, saver_due});
}

void Replica::ApplySlice() {
  const RaftLog& log = context_.raft.log();
  const LogIndex start = context_.applied;
  while (context_.applied < context_.raft.committed() && !context_.corrupt &&
         log.BytesBetween(start, context_.applied) < kApplyBytesPerTurn) {
    const LogEntry& entry = log.At(context_.applied + 1);
    if (!machine_.Understands(entry) ||
        (entry.kind == EntryKind::kMembership &&
         log.MembershipAt(entry.index).feature_level > context_.options.max_feature_level)) {
      context_.exit = {
          ExitCode::kTooOld,
          fmt::format("log entry {} needs a newer version of Holdfast", Raw(entry.index))};
      return;
    }
    standing_.applied = context_.applied = entry.index;
    const bool awaited = proposals_.Awaits(entry.origin);
    Result<Outcome> outcome = machine_.Apply(entry, awaited);
    saver_.NoteApplied(entry);
    healer_.NoteApplied(entry);
    if (awaited && !context_.corrupt) proposals_.Resolve(entry.origin, std::move(outcome));
  }
}

void Replica::Install(SnapshotReceiver::Arrival arrival) {
  const LogIndex index = arrival.base.mark.index;
  const bool replaces_log = context_.raft.Restore(std::move(arrival.base));
  // Mending the state leaves the log, the term and the vote as they are.
  if (!replaces_log && !(context_.corrupt && index >= context_.applied)) return;
  context_.Announce(event::kSnapshot, LogLevel::kInfo,
                    fmt::format("caught up from a snapshot of {} bytes", arrival.bytes));
  standing_.applied = context_.applied = index;
  arrival.state->Install();
  ++tallies_.snapshots_installed;
  healer_.NoteInstalled(arrival.source);
  saver_.NoteInstalled(arrival.bytes);
  log_.EndSegment();
  log_.Release(index);
  proposals_.GiveUpSent();
}

void Replica::FollowMembership() {
  if (context_.membership() == known_members_) return;
  const std::optional<std::string> warning = ZoneWarning(context_.membership());
  if (warning && warning != ZoneWarning(known_members_)) context_.log().Warn(*warning);
  known_members_ = context_.membership();
  context_.post.SetMembers(known_members_);
}

void Replica::FollowLeader() {
  const raft::Raft& raft = context_.raft;
  const MemberId leader = raft.leader();
  if (leader != kNoMember) followed_ = had_leader_ = context_.now;
  if (led_ && raft.leading() == nullptr && !yielding_) vitals_.Penalise();
  led_ = raft.leading() != nullptr;
  yielding_ = led_ && raft.leading()->successor != kNoMember;
  if (leader == kNoMember || raft.term() == announced_) return;
  announced_ = raft.term();
  ++tallies_.leader_changes;
  context_.log().Info(fmt::format(
      "{} leads term {}", led_ ? "this member" : context_.NameOf(leader), Raw(raft.term())));
  Wake();  // For the proposals and reads that were waiting for a leader.
}

void Replica::UpdateStanding() {
  const raft::Raft& raft = context_.raft;
  const MemberInfo* self = context_.membership().Find(context_.self());
  standing_.cluster = context_.identity.cluster;
  standing_.self = context_.self();
  standing_.leader = raft.leader();
  standing_.term = raft.term();
  standing_.committed = raft.committed();
  standing_.applied = context_.applied;
  standing_.learner = self != nullptr && self->learner && !self->joining && !self->standby;
  doorman_.caught_up = caught_up_;
  standing_.corrupt = context_.corrupt;
  standing_.feature_level = context_.applied_membership().feature_level;
  // Holders need time to find the new leader, and those cut off with the old one to give up on it.
  standing_.may_expire = raft.accepting() && !context_.corrupt &&
                         context_.now - raft.leading()->since >= context_.timing.election;
  const char* unfit =
      exit_at_ != kNever     ? "this member has been removed"
      : stop_by_ != kNever   ? "this member is stopping"
      : !caught_up_          ? "this member is catching up with the cluster"
      : context_.corrupt     ? "this member is repairing its state"
      : vitals_.disk_stuck() ? "this member's disk is stuck"
      : raft.leader() == kNoMember && context_.now - had_leader_ > context_.leaderless_after()
          ? "this member has no leader"
          : nullptr;
  standing_.state = exit_at_ != kNever ? MemberState::kRemoved
                    : !caught_up_      ? MemberState::kCatchingUp
                    : context_.corrupt ? MemberState::kRepairing
                    : unfit != nullptr ? MemberState::kDegraded
                                       : MemberState::kServing;
  if (unfit == nullptr) {
    standing_.unfit.reset();
  } else {
    standing_.unfit = unfit;
  }
}

void Replica::Stop() {
  if (stop_by_ != kNever) return;
  context_.Record(event::kStop, LogLevel::kInfo, "stopping, as asked");
  stop_by_ = context_.now + std::min<Duration>(500ms + 3 * context_.timing.election, 8s);
  next_review_ = {};
  Wake();
}

void Replica::WindDown() {
  const raft::Raft& raft = context_.raft;
  if (exit_at_ == kNever && doorman_.removed()) {
    exit_at_ = context_.now + kFarewell;
    // One that was at work has been sent away on purpose. One that was absent is wanted back.
    const bool absent = followed_ == Instant() ||
                        context_.now - followed_ > 2 * context_.timing.election ||
                        context_.now - returned_ < 2 * context_.timing.election;
    if (absent && context_.options.self_managed()) {
      context_.exit = {ExitCode::kRejoin, "this member was removed while it was away"};
    }
  }
  // Preparing to rejoin writes to the disk, and nothing may keep a removed member from leaving.
  const bool cannot_rejoin =
      context_.exit && context_.exit->code == ExitCode::kRejoin && log_.stalled_for() > 1s;
  if (context_.now >= exit_at_ || cannot_rejoin) {
    context_.exit = {ExitCode::kRemoved, "this member has been removed from the cluster"};
  }
  if (stop_by_ == kNever || stopped_) return;
  const bool can_elect = links_.reach() >= std::max<std::size_t>(context_.membership().quorum(), 2);
  const bool succeeded = raft.leading() == nullptr && raft.leader() != kNoMember;
  const bool quiet =
      proposals_.size() == 0 && barriers_.size() == (confirming_ ? 1 : 0) && log_.sealed();
  if (context_.now < stop_by_ && !(quiet && (succeeded || !can_elect))) return;
  stopped_ = true;
  proposals_.GiveUpAll(errors::kStopped.Because("this member is stopping"));
  barriers_.GiveUpAll(errors::kStopped.Because("this member is stopping"));
}

void Replica::Propose(std::string command, CallPtr call, bool urgent,
                      std::function<void(Result<Outcome>)> done) {
  if (stopped_ || context_.corrupt) return done(errors::kStopped);
  if (log_.full() && context_.raft.leading() != nullptr &&
      links_.reach() <= context_.membership().quorum()) {
    return done(errors::kNoSpace.Because("the leader's disk is full"));
  }
  proposals_.Add(EntryKind::kCommand, std::move(command), std::move(call), urgent, std::move(done));
  Wake();
}

void Replica::ReadIndex(std::function<void(const Status&)> done) {
  if (stopped_ || context_.corrupt) return done(errors::kStopped);
  barriers_.Add(std::move(done));
  Wake();
}

void Replica::ServeCluster(CallPtr call, bool brief) {
  const Method method = call->info().method;
  if (method == Method::kResync || method == Method::kVerify) {
    healer_.Serve(call);
  } else if (method == Method::kClusterInit) {
    call->Finish(Error(Code::kAlreadyExists, "this member is in a cluster already"));
  } else {
    cluster_calls_.Serve(call, brief);
  }
  Wake();
}

std::unique_ptr<StateReader> Replica::Backup() {
  return std::make_unique<SnapshotStream>(context_, machine_);
}

void Replica::Describe(holdfastpb::DescribeResponse& out) const {
  DescribeReplica(context_, links_, vitals_, out);
}

void Replica::DescribePeerStatus(holdfastpb::DescribeResponse& out) const {
  healer_.Describe(out);
  reporter_.canvass().Describe(out);
}

void Replica::Measure(holdfastpb::MetricsResponse& out) const {
  Tallies tallies = tallies_;
  tallies.snapshots_saved = saver_.saved();
  tallies.proposals_pending = proposals_.size();
  tallies.reads_pending = barriers_.size();
  MeasureReplica(context_, links_, vitals_, tallies, out);
}
}  // namespace holdfast
