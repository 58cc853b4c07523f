// The leader's side of log replication (thesis, 3.5), with batching and pipelining (10.2.2).
#include <algorithm>

#include "core/raft/raft.h"

namespace holdfast::raft {
namespace {
// Entries that arrive while a follower is syncing could not be written any sooner, so they wait
// this long and share the next AppendEntries.
constexpr Duration kAppendSpacing = 1ms;
// What no caller is waiting for goes at once after a lull, and otherwise this often.
constexpr Duration kUnhurriedSpacing = 4ms;
}  // namespace

void Raft::On(MemberId from, const AppendResponse& response) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr) return OnSharedAcknowledgement(from, response);
  if (!leader->followers.contains(from)) return;
  if (response.incarnation == 0 || response.synced > log_.last_index())
    return;  // Meant for an earlier term.
  Progress& progress = leader->followers[from];
  if (progress.incarnation != response.incarnation) progress.earlier_runs_end = progress.most_sent;
  if (const std::uint64_t old = std::exchange(progress.incarnation, response.incarnation);
      old != 0 && old != response.incarnation) {
    // In the thesis matchIndex never falls. But this follower has restarted, and may have lost
    // entries to damage, so its earlier acknowledgements must not count towards a commit.
    progress.match = LogIndex();
    progress.next = log_.last_index() + 1;
    progress.probing = true;
    progress.next_probe = now_;
  }
  progress.heard = now_;
  progress.round = std::max(progress.round, response.round);
  if (response.synced > progress.match) {
    progress.match = response.synced;
    progress.next = std::max(progress.next, response.synced + 1);
    progress.next_probe = now_ + timing_.election / 2;
  }
  if (progress.match + 1 == progress.next) progress.probing = false;
}

void Raft::On(MemberId from, const AppendReject& reject) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || !leader->followers.contains(from)) return;
  Progress& progress = leader->followers[from];
  const bool stale = progress.snapshotting || reject.previous <= progress.match ||
                     (progress.probing && reject.previous + 1 != progress.next);
  if (stale) return;
  const LogIndex agreed =
      std::min(log_.LastWithin(reject.hint.term, reject.hint.index), reject.previous - 1);
  progress.next = std::max(agreed, progress.match) + 1;
  // If our log has the follower's hint, the logs agree there and need no further probe.
  progress.probing = !log_.Holds(reject.hint) && progress.next > LogIndex(1);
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

// When to send to this follower next. One that the last commit did not need gets fewer and larger
// batches, which saves it syncs. It still gets every entry within kUnhurriedSpacing, so if a faster
// follower stalls, it completes the majority and is hurried from then on.
Instant Raft::NextAppend(const Progress& progress) const {
  const bool entries = progress.next <= log_.last_index();
  if (!entries && progress.told_committed >= committed_) return kNever;
  if (log_.BytesBetween(progress.next - 1, log_.last_index()) >= kMaxAppendBytes / 16) return now_;
  const bool syncing = progress.match + 1 < progress.next;
  const Instant soonest = syncing ? progress.last_sent + kAppendSpacing : now_;
  if (progress.told_committed < progress.awaited_commit ||
      (entries && !progress.outside_last_quorum))
    return soonest;
  return std::max(soonest,
                  (entries ? progress.last_sent : progress.last_commit_update) + kUnhurriedSpacing);
}

void Raft::Replicate(MemberId id, Progress& progress) {
  progress.held_until = kNever;
  if (progress.next <= log_.base()) return;  // Only a snapshot will do.
  const auto send = [&](std::vector<LogEntry> entries) {
    const EntryId previous = log_.IdAt(progress.next - 1);
    progress.next = progress.next + entries.size();
    if (!entries.empty()) progress.most_sent = std::max(progress.most_sent, progress.next - 1);
    progress.told_committed = committed_;
    Send(id, AppendEntries{previous, committed_, std::move(entries)});
  };
  // A read must allow for a silent follower's having committed whatever it is sent.
  if (WantsEarlyCommits() && now_ - progress.heard > timing_.election) progress.probing = true;
  if (!progress.probing && progress.match + 1 == progress.next)
    progress.next_probe = now_ + timing_.election / 2;
  if (const Instant due = NextAppend(progress); due > now_) {
    progress.held_until = due;
  } else if (!progress.probing) {
    while (progress.next <= log_.last_index() &&
           log_.BytesBetween(std::max(progress.match, progress.sent_after), progress.next - 1) <
               kMaxInFlightBytes) {
      std::vector<LogEntry> entries;
      for (LogIndex index = progress.next;
           index <= log_.last_index() &&
           log_.BytesBetween(progress.next - 1, index - 1) < kMaxAppendBytes;
           ++index) {
        entries.push_back(log_.At(index));
      }
      send(std::move(entries));
      progress.last_sent = now_;
    }
    if (progress.told_committed < std::min(committed_, progress.next - 1)) {
      send({});
      progress.last_commit_update = now_;
    }
  }
  // An empty append also finds out whether entries that go unacknowledged were lost.
  if (now_ >= progress.next_probe) {
    progress.next_probe = now_ + timing_.election / 2;
    send({});
  }
}
}  // namespace holdfast::raft
