// Replicating, committing, confirming reads and handing over.
#include <algorithm>
#include <array>

#include "core/base/check.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
namespace {
// Reads that arrive during a round wait for it to end, or for this long, and share the next one.
constexpr Duration kRoundSpacing = 2ms;
// Likewise, entries that arrive while a follower is syncing could not be written any sooner.
constexpr Duration kAppendSpacing = 1ms;
// What no caller is waiting for goes at once after a lull, and otherwise this often.
constexpr Duration kLeisurelySpacing = 4ms;
}  // namespace

void Raft::BecomeLeader() {
  failed_elections_ = 0;
  Leader& leader = role_.emplace<Leader>();
  leader.first_index = log_.last() + 1;
  leader.clock_base = log_.ClockAt(log_.last());
  leader.since = leader.next_heartbeat = now_;
  TrackMembers(leader);
  // Most followers have the log that was voted for, so the first entry need not wait for a probe.
  for (auto& [id, progress] : leader.followers) progress.probing = false;
  Propose(EntryKind::kEmpty, {}, {});
}

void Raft::TrackMembers(Leader& leader) {
  const Membership& membership = log_.membership();
  for (const MemberInfo& member : membership.members) {
    if (member.id == self_ || leader.followers.contains(member.id)) continue;
    Progress& progress = leader.followers[member.id];
    progress.next = log_.last() + 1;
    progress.sent_after = log_.last();
    progress.heard = now_;
  }
  for (auto& [id, progress] : leader.followers) {
    if (membership.Find(id) != nullptr) continue;
    progress.forget_at = std::min(progress.forget_at, now_ + 5 * timing_.election);
  }
}

bool Raft::accepting() const {
  return leading() != nullptr && leading()->successor == kNoMember &&
         log_.BytesBetween(std::min(committed_, synced_), log_.last()) < kMaxBacklogBytes;
}

bool Raft::may_change_membership() const {
  return accepting() && committed_ >= std::max(leading()->first_index, log_.membership_index());
}

void Raft::Propose(EntryKind kind, Origin origin, SharedBytes data) {
  HOLDFAST_CHECK(leading() != nullptr);
  HOLDFAST_CHECK(kind != EntryKind::kMembership || may_change_membership());
  log_.Append({term(), log_.last() + 1, kind, clock(), origin, std::move(data)});
  auto& leader = std::get<Leader>(role_);
  if (kind == EntryKind::kMembership) TrackMembers(leader);
  if (origin.process == process_) return;
  for (auto& [id, progress] : leader.followers) {
    if (progress.process == origin.process) progress.awaited = log_.last();
  }
}

void Raft::On(MemberId from, const AppendResponse& ack) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || !leader->followers.contains(from)) return;
  if (ack.process == 0 || ack.synced > log_.last()) return;  // Meant for an earlier term.
  Progress& progress = leader->followers[from];
  if (const std::uint64_t old = std::exchange(progress.process, ack.process);
      old != 0 && old != ack.process) {
    // It has restarted, perhaps with a log cut short by damage.
    progress.match = LogIndex();
    progress.next = log_.last() + 1;
    progress.probing = true;
    progress.next_probe = now_;
  }
  progress.heard = now_;
  progress.round = std::max(progress.round, ack.round);
  if (ack.synced > progress.match) {
    progress.match = ack.synced;
    progress.next = std::max(progress.next, ack.synced + 1);
    progress.next_probe = now_ + timing_.election / 2;
  }
  if (progress.match + 1 == progress.next) progress.probing = false;
}

void Raft::On(MemberId from, const AppendReject& mismatch) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || !leader->followers.contains(from)) return;
  Progress& progress = leader->followers[from];
  const bool stale = progress.snapshotting || mismatch.previous <= progress.match ||
                     (progress.probing && mismatch.previous + 1 != progress.next);
  if (stale) return;
  const LogIndex agreed =
      std::min(log_.LastWithin(mismatch.hint.term, mismatch.hint.index), mismatch.previous - 1);
  progress.next = std::max(agreed, progress.match) + 1;
  // If our log has the follower's hint, the logs agree there and need no further probe.
  progress.probing = !log_.Holds(mismatch.hint) && progress.next > LogIndex(1);
  progress.next_probe = now_;
  progress.sent_after = progress.next - 1;
}

void Raft::ExpectSnapshot(MemberId follower, LogIndex index) {
  Progress& progress = std::get<Leader>(role_).followers.at(follower);
  progress.next = std::max(index, progress.match) + 1;
  progress.probing = progress.snapshotting = true;
}

void Raft::EndSnapshot(MemberId follower) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || !leader->followers.contains(follower)) return;
  leader->followers[follower].snapshotting = false;
  leader->followers[follower].next_probe = now_;
}

// A follower that the majority does without syncs fewer and larger batches. Each is a race with the
// others, so it takes the place of one that has stalled or become slower.
Instant Raft::NextAppend(const Progress& progress) const {
  const bool entries = progress.next <= log_.last();
  if (!entries && progress.told_committed >= committed_) return kNever;
  if (log_.BytesBetween(progress.next - 1, log_.last()) >= kMaxAppendBytes / 16) return now_;
  const bool syncing = progress.match + 1 < progress.next;
  const Instant soonest = syncing ? progress.last_sent + kAppendSpacing : now_;
  if (progress.told_committed < progress.awaited || (entries && !progress.spare)) return soonest;
  return std::max(soonest,
                  (entries ? progress.last_sent : progress.last_notice) + kLeisurelySpacing);
}

void Raft::Replicate(MemberId id, Progress& progress) {
  progress.held_until = kNever;
  if (progress.next <= log_.base()) return;  // Only a snapshot will do.
  const auto send = [&](std::vector<LogEntry> entries) {
    const EntryId previous = log_.MarkAt(progress.next - 1);
    progress.next = progress.next + entries.size();
    progress.told_committed = committed_;
    Send(id, AppendEntries{previous, committed_, std::move(entries)});
  };
  if (!progress.probing && progress.match + 1 == progress.next)
    progress.next_probe = now_ + timing_.election / 2;
  if (const Instant due = NextAppend(progress); due > now_) {
    progress.held_until = due;
  } else if (!progress.probing) {
    while (progress.next <= log_.last() &&
           log_.BytesBetween(std::max(progress.match, progress.sent_after), progress.next - 1) <
               kMaxInFlightBytes) {
      std::vector<LogEntry> entries;
      for (LogIndex index = progress.next;
           index <= log_.last() &&
           log_.BytesBetween(progress.next - 1, index - 1) < kMaxAppendBytes;
           ++index) {
        entries.push_back(log_.At(index));
      }
      send(std::move(entries));
      progress.last_sent = now_;
    }
    if (progress.told_committed < std::min(committed_, progress.next - 1)) {
      send({});
      progress.last_notice = now_;
    }
  }
  // An empty append also finds out whether entries that go unacknowledged were lost.
  if (now_ >= progress.next_probe) {
    progress.next_probe = now_ + timing_.election / 2;
    send({});
  }
}

template <typename Value>
Value Raft::MajorityReached(const Leader& leader, Value own, Value Progress::*field) const {
  std::array<Value, Membership::kMaxVoters> values{};
  std::size_t count = 0;
  for (const MemberInfo& member : log_.membership().members) {
    if (member.learner) continue;
    values.at(count++) = member.id == self_ ? own : leader.followers.at(member.id).*field;
  }
  const auto middle = values.begin() + (count - 1) / 2;
  std::nth_element(values.begin(), middle, values.begin() + count);
  return *middle;
}

void Raft::On(MemberId from, const ReadIndexRequest& request) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || leader->reads.size() >= kMaxPendingReads) return;
  // A round that has left may have been answered before the read began, and proves nothing.
  leader->reads.push_back({from, request.id, leader->round + 1});
}

Instant Raft::NextRound(const Leader& leader) const {
  if (leader.reads.empty()) return leader.next_heartbeat;
  if (leader.reads.front().round > leader.round) return now_;
  const bool more = leader.reads.back().round > leader.round || leader.last_round_partial;
  return more ? std::min(leader.next_heartbeat, leader.last_round + kRoundSpacing)
              : leader.next_heartbeat;
}

// While reads are confirmed promptly, those who were first to confirm the last round will do.
bool Raft::AskBareMajority(Leader& leader) {
  const Membership& membership = log_.membership();
  if (now_ >= leader.next_heartbeat || leader.reads.front().round <= leader.round ||
      !membership.IsVoter(self_))
    return false;
  std::vector<std::pair<Instant, MemberId>> prompt;
  for (const auto& [id, progress] : leader.followers) {
    if (progress.round == leader.round && membership.IsVoter(id))
      prompt.emplace_back(progress.heard, id);
  }
  if (prompt.size() + 1 < membership.quorum()) return false;
  std::ranges::sort(prompt);
  prompt.resize(membership.quorum() - 1);
  ++leader.round;
  leader.last_round = now_;
  leader.last_round_partial = true;
  for (const auto& [heard, id] : prompt)
    Send(id, Heartbeat{committed_, needed_after_, clock(), leader.round});
  return true;
}

void Raft::SendHeartbeats(Leader& leader) {
  ++leader.round;
  leader.last_round = now_;
  leader.last_round_partial = false;
  leader.next_heartbeat = now_ + timing_.heartbeat;
  std::erase_if(leader.followers, [&](const auto& item) { return item.second.forget_at <= now_; });
  needed_after_ = log_.last();
  for (const auto& [id, progress] : leader.followers) {
    const LogIndex has = progress.probing ? progress.next - 1 : progress.match;
    // One that is already beyond the log's reach will get a snapshot, and holds nothing back.
    if (progress.next > log_.base()) needed_after_ = std::min(needed_after_, has);
  }
  for (const auto& [id, progress] : leader.followers) {
    Send(id, Heartbeat{committed_, needed_after_, clock(), leader.round});
  }
}

void Raft::AnswerReads(Leader& leader) {
  // Until an entry of its own term commits, it does not know all that is committed.
  if (leader.reads.empty() || committed_ < leader.first_index) return;
  const std::uint64_t confirmed = MajorityReached(leader, leader.round, &Progress::round);
  for (; !leader.reads.empty() && leader.reads.front().round <= confirmed;
       leader.reads.pop_front()) {
    const PendingRead& read = leader.reads.front();
    if (read.asker == self_) {
      reads_.push_back({read.id, committed_});
    } else {
      Send(read.asker, ReadIndexResponse{read.id, committed_});
      if (const auto asker = leader.followers.find(read.asker); asker != leader.followers.end())
        asker->second.awaited = std::max(asker->second.awaited, committed_);
    }
  }
}

void Raft::TransferLeadership(MemberId successor) {
  auto& leader = std::get<Leader>(role_);
  HOLDFAST_CHECK(successor != self_ && log_.membership().IsVoter(successor));
  leader.successor = successor;
  leader.handover_deadline = now_ + 2 * timing_.election;
  leader.next_invitation = now_;
}

void Raft::InviteSuccessor(Leader& leader) {
  if (leader.successor == kNoMember) return;
  const Progress& progress = leader.followers.at(leader.successor);
  // Once everything has had time to arrive, only the acknowledgement is likely to be missing.
  const Duration waited = now_ - (leader.handover_deadline - 2 * timing_.election);
  const bool ready = progress.match == log_.last() ||
                     (!progress.probing && progress.next > log_.last() &&
                      log_.BytesBetween(progress.match, log_.last()) < kMaxAppendBytes &&
                      waited > timing_.heartbeat + timing_.round_trip);
  if (now_ >= leader.handover_deadline) {
    leader.successor = kNoMember;
  } else if (ready && now_ >= leader.next_invitation) {
    leader.next_invitation = now_ + timing_.heartbeat;
    Send(leader.successor, TimeoutNow{});
  }
}

void Raft::Resign() {
  for (const auto& [id, progress] : std::get<Leader>(role_).followers) Send(id, Resignation{});
  BecomeFollower(term(), kNoMember);
}

void Raft::FlushLeader(Leader& leader) {
  // It counts itself only as far as it has synced, and commits only by an entry of its own term.
  const LogIndex held = MajorityReached(leader, synced_, &Progress::match);
  const LogIndex before = committed_;
  if (held >= leader.first_index) committed_ = std::max(committed_, held);
  if (committed_ == log_.last()) {
    leader.uncommitted_since = kNever;
  } else if (committed_ > before || leader.uncommitted_since == kNever) {
    leader.uncommitted_since = now_;
  }
  AnswerReads(leader);
  if (now_ >= NextRound(leader)) {
    if (!AskBareMajority(leader)) SendHeartbeats(leader);
    AnswerReads(leader);  // A lone voter is its own majority.
  }
  for (auto& [id, progress] : leader.followers) {
    if (committed_ > before) progress.spare = progress.match < committed_;
    Replicate(id, progress);
  }
  InviteSuccessor(leader);
  // Not before the others can have elected somebody, or a stall that ends just after the timeout
  // would cost an election that nobody needed.
  const bool cut_off = now_ - MajorityReached(leader, now_, &Progress::heard) >
                       timing_.election + 3 * timing_.round_trip;
  const bool removed = !log_.membership().IsVoter(self_) && committed_ >= log_.membership_index();
  if (cut_off || removed) Resign();
}
}  // namespace holdfast::raft
