#include "core/replication/raft_node.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast {
namespace {
constexpr std::size_t kApplyBytesPerTurn = 1 << 20;
constexpr std::uint64_t kApplyWorkPerTurn = 4096;  // As StateMachine::work counts it.
}  // namespace

RaftNode::RaftNode(const MemberOptions& options, const Env& env, PeerTransport& transport,
                   EventLog& events, StateMachine& machine, Recovered recovered, Instant now)
    : options_(options),
      env_(env),
      transport_(transport),
      events_(events),
      machine_(machine),
      ancestors_(std::move(recovered.ancestors)),
      raft_(transport.self(), events.incarnation(), std::move(recovered.raft), now),
      wal_(raft_, env, events, std::move(recovered.wal)),
      deduper_(raft_, std::bind_front(&RaftNode::Append, this)),
      proposals_(raft_, transport, deduper_),
      reads_(raft_),
      saver_(raft_, options, env, machine, wal_, recovered.snapshot_bytes),
      sender_(raft_, options, env, transport),
      receiver_(raft_, env, transport, machine),
      addressed_(raft_.membership()),
      copied_from_(recovered.copied_from) {
  transport_.SetMembers(addressed_);
}

void RaftNode::SetTime(Instant now, Duration pause) {
  raft_.SetTime(now);
  if (pause > 0s) raft_.DiscountPause(pause);
  if (wal_.CollectSync()) raft_.FinishWrite();
}

void RaftNode::OnMessage(Envelope& envelope) {
  peer::PeerMessage& message = envelope.message;
  if (envelope.raft) {
    raft_.Step(std::move(*envelope.raft));
  } else if (message.has_forward()) {
    RepeatRejection(envelope.from, message.forward());
    deduper_.OnForward(envelope.from, *message.mutable_forward());
  } else if (message.has_rejection()) {
    proposals_.OnRejection(message.rejection());
  } else if (message.has_install_snapshot()) {
    receiver_.OnInstallSnapshot(envelope.from, *message.mutable_install_snapshot());
  } else if (message.has_install_snapshot_response()) {
    sender_.OnResponse(envelope.from, message.install_snapshot_response());
  } else if (message.has_snapshot_request() && may_snapshot() && !sender_.Sending(envelope.from) &&
             raft_.applied() >= LogIndex(message.snapshot_request().least_index())) {
    sender_.Begin(envelope.from, Snapshot());
  }
}

void RaftNode::Propose(EntryKind kind, std::string data, CallPtr call, bool urgent,
                       ProposalQueue::Done done) {
  proposals_.Add(kind, std::move(data), std::move(call), urgent, std::move(done));
}

void RaftNode::ReadIndex(ReadIndexBatcher::Done done) { reads_.Add(std::move(done)); }

void RaftNode::FailPending(const Error& error) {
  proposals_.GiveUpAll(error);
  reads_.GiveUpAll(error);
}

// On the leader: a proposal that is not in the log yet.
bool RaftNode::Append(MemberId proposer, Origin origin, EntryKind kind, SharedBytes data) {
  if (kind != EntryKind::kMembership) {
    raft_.Propose(kind, origin, std::move(data));
    return true;
  }
  QueuedConfChange queued{raft_.term(), proposer, origin, {}};
  if (conf_changes_.size() >= kMaxQueuedConfChanges ||
      !queued.change.ParseFromArray(data.view().data(), static_cast<int>(data.size())))
    return false;
  conf_changes_.push_back(std::move(queued));
  return true;
}

void RaftNode::AppendNoOp(std::string data) {
  raft_.Propose(EntryKind::kNoOp, {}, SharedBytes(std::move(data)));
}

std::optional<RaftNode::QueuedConfChange> RaftNode::TakeConfChange() {
  std::erase_if(conf_changes_, [&](const auto& queued) { return queued.term != raft_.term(); });
  if (conf_changes_.empty() || !raft_.may_change_membership()) return std::nullopt;
  QueuedConfChange first = std::move(conf_changes_.front());
  conf_changes_.pop_front();
  return first;
}

void RaftNode::AppendConfChange(Origin origin, const Membership& next) {
  raft_.Propose(EntryKind::kMembership, origin, SharedBytes(next.Encode()));
}

void RaftNode::RejectConfChange(const QueuedConfChange& queued, const Error& error) {
  peer::PeerMessage message;
  peer::ConfChangeRejection& rejection = *message.mutable_rejection();
  rejection.set_term(Raw(queued.term));
  rejection.set_incarnation(queued.origin.incarnation);
  rejection.set_number(queued.origin.number);
  rejection.set_code(static_cast<std::uint32_t>(error.code));
  rejection.set_message(error.message);
  rejection.set_detail(error.detail);
  transport_.Send(queued.proposer, message);
  rejections_.push_back(std::move(message));
  if (rejections_.size() > kMaxQueuedConfChanges) rejections_.pop_front();
}

// The rejection may have been lost, and the deduper drops the change when it is sent again.
void RaftNode::RepeatRejection(MemberId to, const peer::ForwardedProposals& forward) {
  for (const peer::PeerMessage& sent : rejections_) {
    if (sent.rejection().incarnation() == forward.incarnation() &&
        sent.rejection().number() == forward.floor())
      transport_.Send(to, sent);
  }
}

std::unique_ptr<SnapshotStream> RaftNode::Snapshot() {
  const LogBase base = raft_.log().BaseAt(raft_.applied());
  return std::make_unique<SnapshotStream>(
      storage::SnapshotHead{transport_.cluster(), base.last_included, base.clock,
                            base.membership.Encode(),
                            copied_from_ != kNoMember ? copied_from_ : raft_.self(), ancestors_},
      machine_.Pin());
}

std::optional<RaftNode::InstalledSnapshot> RaftNode::InstallSnapshot() {
  std::optional<SnapshotReceiver::Received> received = receiver_.Flush();
  if (!received) return std::nullopt;
  const LogIndex index = received->base.last_included.index;
  const bool replaces_log = raft_.InstallSnapshot(std::move(received->base));
  // Repairing the state leaves the log, the term and the vote as they are.
  if (!replaces_log && !(corrupt_ && index >= raft_.applied())) return std::nullopt;
  events_.Announce(event::kSnapshot, LogLevel::kInfo,
                   fmt::format("caught up from a snapshot of {} bytes", received->bytes));
  raft_.AppliedTo(index);
  received->state->Install();
  ++snapshots_installed_;
  copied_from_ = received->source == raft_.self() ? kNoMember : received->source;
  saver_.OnInstalled(received->bytes);
  wal_.EndSegment();
  wal_.Release(index);
  proposals_.GiveUpSent();
  return InstalledSnapshot{received->source, std::exchange(corrupt_, false)};
}

void RaftNode::FlushRequests() {
  proposals_.Flush();
  if (const std::optional<std::uint64_t> id = reads_.Flush()) raft_.ReadIndex(*id);
}

void RaftNode::Replicate(bool closing) {
  for (const MemberId id : sender_.EndFinished(/*all=*/corrupt_)) raft_.EndSnapshot(id);
  for (const MemberId id : may_snapshot() ? sender_.FollowersInNeed() : std::vector<MemberId>()) {
    sender_.Begin(id, Snapshot());
    raft_.ExpectSnapshot(id, raft_.applied());
  }

  raft_.Tick();
  const raft::Ready ready = raft_.TakeReady(wal_.WantsToRecordCommit(closing));
  wal_.Flush(ready.write);
  if (raft_.membership() != addressed_) transport_.SetMembers(addressed_ = raft_.membership());
  for (const raft::Message& message : ready.messages) transport_.Send(message);
  env_.network.Flush();
  for (const raft::ReadIndexResponse& response : ready.read_indexes) reads_.OnResponse(response);
}

void RaftNode::Apply(const OnApplied& on_applied) {
  const RaftLog& log = raft_.log();
  const LogIndex start = raft_.applied();
  if (machine_.deleting() && !corrupt_ && (blocked_ || raft_.now() >= next_slice_)) {
    machine_.Continue();
    next_slice_ = raft_.now() + machine_.rest();
  }
  const std::uint64_t work_limit = machine_.work() + kApplyWorkPerTurn;
  while (may_apply() && log.BytesBetween(start, raft_.applied()) < kApplyBytesPerTurn &&
         machine_.work() < work_limit) {
    const LogEntry& entry = log.At(raft_.applied() + 1);
    if (!machine_.Understands(entry) ||
        (entry.kind == EntryKind::kMembership &&
         log.MembershipAt(entry.index).feature_level > options_.max_feature_level)) {
      too_old_ = {ExitCode::kTooOld,
                  fmt::format("log entry {} needs a newer version of Holdfast", Raw(entry.index))};
      return;
    }
    const bool awaited = proposals_.Awaits(entry.origin);
    Result<Outcome> outcome = machine_.Apply(entry, awaited);
    blocked_ = !outcome.ok() && outcome.error() == errors::kDeletionUnfinished;
    if (blocked_) break;
    raft_.AppliedTo(entry.index);
    saver_.OnApplied(entry);
    on_applied(entry);  // It may find the state corrupt.
    if (!awaited || corrupt_) continue;
    proposals_.Resolve(entry.origin, std::move(outcome));
    if (proposals_.holding()) env_.wake();
  }
  reads_.Release();
}

Instant RaftNode::Finish() {
  if (corrupt_) saver_.Abandon();
  if (may_snapshot() && saver_.Due()) saver_.Begin(Snapshot());
  const Instant saver_due = saver_.Flush();
  // Here, so that no heartbeat or entry waits behind a piece. It rests as long as the saver does.
  const Instant sender_due = corrupt_ ? kNever : sender_.Flush(2 * machine_.rest());
  raft_.CompactLog(options_.least_tail_bytes,
                   std::max(options_.most_tail_bytes, machine_.bytes() / 2));
  const Instant slice_due = machine_.deleting() && !corrupt_ ? next_slice_ : kNever;
  return may_apply() ? raft_.now()
                     : std::min({raft_.NextDeadline(), saver_due, sender_due, slice_due});
}
}  // namespace holdfast
