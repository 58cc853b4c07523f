#pragma once
#include <cstddef>
#include <deque>
#include <map>

#include "core/base/log_entry.h"
#include "core/base/log_state.h"
#include "core/raft/membership.h"

namespace holdfast {
// What is known of the entries before a log's first one: the place of a snapshot.
struct LogBase {
  EntryId last_included;  // The last entry that it covers.
  ClusterTime clock;
  Membership membership;
};

// The end of the log, in memory, and the memberships that it holds.
class RaftLog {
 public:
  explicit RaftLog(LogBase base) { Reset(std::move(base)); }

  [[nodiscard]] LogIndex base() const { return base_.index; }
  [[nodiscard]] LogIndex last_index() const { return base_.index + slots_.size(); }
  [[nodiscard]] EntryId last_id() const { return IdAt(last_index()); }
  // For base() < index <= last_index().
  [[nodiscard]] const LogEntry& At(LogIndex index) const;
  // These take base() too.
  [[nodiscard]] EntryId IdAt(LogIndex index) const;
  [[nodiscard]] ClusterTime ClockAt(LogIndex index) const;
  [[nodiscard]] const Membership& MembershipAt(LogIndex index) const;
  [[nodiscard]] LogBase BaseAt(LogIndex index) const;
  // The memory taken by the entries after `from`, up to and including `to`.
  [[nodiscard]] std::size_t BytesBetween(LogIndex from, LogIndex to) const;

  [[nodiscard]] bool Holds(EntryId id) const;
  // The last index, not above `index`, whose term is at most `term`; else the lower of it and
  // base().
  [[nodiscard]] LogIndex LastWithin(Term term, LogIndex index) const;
  // The lowest index after which the entries up to `to` take at most `bytes`.
  [[nodiscard]] LogIndex StartOfTail(LogIndex to, std::size_t bytes) const;

  // A membership takes effect when it is appended (thesis, 4.1).
  [[nodiscard]] const Membership& membership() const { return memberships_.rbegin()->second; }
  [[nodiscard]] LogIndex membership_index() const { return memberships_.rbegin()->first; }

  void Append(LogEntry entry);
  void DropAfter(LogIndex index);
  // Makes `index` the base.
  void DropThrough(LogIndex index);
  void Reset(LogBase base);

 private:
  struct Slot {
    LogEntry entry;
    std::size_t offset;  // The bytes of all entries so far, this one included.
  };
  [[nodiscard]] std::size_t OffsetAt(LogIndex index) const;

  EntryId base_;
  ClusterTime base_clock_;
  std::size_t base_offset_ = 0;
  std::deque<Slot> slots_;
  std::map<LogIndex, Membership> memberships_;  // The first is the one in force at the base.
};
}  // namespace holdfast
