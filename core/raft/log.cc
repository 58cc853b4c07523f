#include "core/raft/log.h"

#include <algorithm>

#include "core/base/check.h"

namespace holdfast {
const LogEntry& RaftLog::At(LogIndex index) const {
  HOLDFAST_CHECK(index > base() && index <= last_index());
  return slots_[index - base() - 1].entry;
}

EntryId RaftLog::IdAt(LogIndex index) const {
  return index == base() ? base_ : EntryId{At(index).term, index};
}

ClusterTime RaftLog::ClockAt(LogIndex index) const {
  return index == base() ? base_clock_ : At(index).clock;
}

const Membership& RaftLog::MembershipAt(LogIndex index) const {
  HOLDFAST_CHECK(index >= base());
  return std::prev(memberships_.upper_bound(index))->second;
}

LogBase RaftLog::BaseAt(LogIndex index) const {
  return {IdAt(index), ClockAt(index), MembershipAt(index)};
}

std::size_t RaftLog::OffsetAt(LogIndex index) const {
  return index <= base() ? base_offset_ : slots_.at(index - base() - 1).offset;
}

std::size_t RaftLog::BytesBetween(LogIndex from, LogIndex to) const {
  return from < to ? OffsetAt(to) - OffsetAt(from) : 0;
}

bool RaftLog::Holds(EntryId id) const {
  return id.index >= base() && id.index <= last_index() && IdAt(id.index) == id;
}

LogIndex RaftLog::LastWithin(Term term, LogIndex index) const {
  const auto beyond = std::ranges::partition_point(
      slots_, [&](const Slot& slot) { return slot.entry.term <= term; });
  return std::min(index, base() + static_cast<std::uint64_t>(beyond - slots_.begin()));
}

LogIndex RaftLog::StartOfTail(LogIndex to, std::size_t bytes) const {
  if (BytesBetween(base(), to) <= bytes) return base();
  const auto slot = std::ranges::lower_bound(slots_, OffsetAt(to) - bytes, {}, &Slot::offset);
  return slot->entry.index;
}

void RaftLog::Append(LogEntry entry) {
  HOLDFAST_CHECK(entry.index == last_index() + 1 && entry.term >= last_id().term);
  if (entry.kind == EntryKind::kMembership) {
    std::optional<Membership> membership = Membership::Decode(entry.data.view());
    HOLDFAST_CHECK(membership.has_value());
    memberships_[entry.index] = std::move(*membership);
  }
  const std::size_t offset = OffsetAt(last_index()) + sizeof(Slot) + entry.data.size();
  slots_.push_back({std::move(entry), offset});
}

void RaftLog::DropAfter(LogIndex index) {
  HOLDFAST_CHECK(index >= base());
  while (last_index() > index) slots_.pop_back();
  memberships_.erase(memberships_.upper_bound(index), memberships_.end());
}

void RaftLog::DropThrough(LogIndex index) {
  if (index <= base()) return;
  const EntryId id = IdAt(index);
  base_clock_ = ClockAt(index);
  base_offset_ = OffsetAt(index);
  slots_.erase(slots_.begin(), slots_.begin() + static_cast<std::ptrdiff_t>(index - base()));
  base_ = id;
  memberships_.erase(memberships_.begin(), std::prev(memberships_.upper_bound(index)));
}

void RaftLog::Reset(LogBase base) {
  slots_.clear();
  memberships_.clear();
  base_ = base.last_included;
  base_clock_ = base.clock;
  memberships_[base_.index] = std::move(base.membership);
}
}  // namespace holdfast
