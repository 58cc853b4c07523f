#include "core/state/mvcc/mvcc_view.h"

#include <algorithm>
#include <numeric>
#include <shared_mutex>

#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
constexpr std::size_t kMaxNewChanges = 32768;
// The changes that are looked at under one hold of the lock.
constexpr std::size_t kChangesPerHold = 256;
// Ranges that have this many of the first kChangesPerHold changes are read in the history's order.
constexpr std::size_t kDense = 16;
// The most keys and versions that one Read looks at in the index, and changes in the history.
constexpr std::size_t kMaxByKey = 4096;
constexpr std::size_t kMaxInOrder = 8192;

Revision RevisionOf(const Change& change) { return change.record->mod_revision(); }
}  // namespace

// Finds the next changes in some ranges: all of them before `until()`, or else more than `enough`.
class MvccView::Search {
 public:
  Search(const MvccView& view, std::span<const KeyRange> ranges, Revision from, std::size_t enough)
      : view_(view),
        store_(view.store()),
        ranges_(ranges),
        from_(from),
        until_(view.revision_ + 1),
        enough_(enough) {}

  // `after` is as in HistoryCursor. Returns false if it names no change.
  bool Run(std::string_view after) {
    if (!Begin(after)) return false;
    if (from_ >= until_) return true;
    const std::uint64_t start = position_;
    const bool narrow = std::ranges::all_of(ranges_, &KeyRange::single);
    if (!narrow && ReadInOrder()) return true;
    if (found.size() < kDense && ReadByKey(start)) return true;
    for (std::size_t read = 0; !ReadInOrder(); read += kChangesPerHold) {
      // It can stop only at the end of a revision.
      if (read < kMaxInOrder || reached_ == from_) continue;
      until_ = reached_;
      std::erase_if(found, [&](const Change& change) { return RevisionOf(change) == until_; });
      break;
    }
    return true;
  }

  [[nodiscard]] Revision until() const { return until_; }
  // The `after` of a cursor that follows `record`, which is of the first revision.
  [[nodiscard]] std::string After(const Record& record) const {
    const std::shared_lock lock(store_.mutex_);
    const std::vector<std::uint64_t> positions = PositionsOf(record.key());
    const auto earlier = std::ranges::find(positions, record.position()) - positions.begin();
    return std::string(record.key()) + static_cast<char>(earlier);
  }

  std::vector<Change> found;

 private:
  bool Begin(std::string_view after) {
    const std::shared_lock lock(store_.mutex_);
    for (const SlicedDeletion& deletion : store_.deletions_) {
      const auto met = [&](const KeyRange& range) { return deletion.Meets(range); };
      if (deletion.revision >= from_ && !deletion.finished() && std::ranges::any_of(ranges_, met)) {
        until_ = std::min(until_, deletion.revision);
      }
    }
    if (after.empty() || from_ >= until_) return true;
    const std::vector<std::uint64_t> positions = PositionsOf(after.substr(0, after.size() - 1));
    const auto earlier = static_cast<unsigned char>(after.back());
    if (earlier < positions.size()) position_ = positions[earlier] + 1;
    return position_ > 1;
  }

  // Of the changes to `key` at `from_`. A transaction can put a key and delete it too.
  [[nodiscard]] std::vector<std::uint64_t> PositionsOf(std::string_view key) const {
    std::vector<std::uint64_t> positions;
    if (const KeyVersions* versions = store_.tree_.Find(key)) {
      versions->VisitFrom(from_, [&](const Record& record, const Record* /*before*/) {
        if (record.mod_revision() == from_) positions.push_back(record.position());
        return record.mod_revision() == from_;
      });
    }
    return positions;
  }

  // A sliced deletion is in key order, so its keys outside the ranges can be passed by bisection.
  void SkipInDeletion(std::string_view key) {
    const auto deletion = std::ranges::find_if(store_.deletions_, [&](const SlicedDeletion& each) {
      return each.first <= position_ && position_ < each.next;
    });
    if (deletion == store_.deletions_.end() || AnyContains(ranges_, key)) return;
    const auto range = std::ranges::partition_point(
        ranges_, [&](const KeyRange& each) { return each.begin <= key; });
    for (std::uint64_t high = deletion->next; position_ < high;) {
      const std::uint64_t middle = std::midpoint(position_, high);
      const auto change = store_.log_.lower_bound(middle);
      const bool before = change != store_.log_.end() && change->position() < high &&
                          (range == ranges_.end() || change->record->key() < range->begin);
      before ? position_ = change->position() + 1 : high = middle;
    }
  }

  // Returns whether it has found all that is wanted.
  bool ReadInOrder() {
    const std::shared_lock lock(store_.mutex_);
    auto change = store_.Seek(from_, position_);
    for (std::size_t read = 0; change != store_.log_.end(); ++change, ++read) {
      const Record& record = *change->record;
      reached_ = record.mod_revision();
      position_ = record.position();
      if (reached_ >= until_ || found.size() > enough_) return true;
      if (read == kChangesPerHold) {
        SkipInDeletion(record.key());
        return false;
      }
      WorkCounter::Add(1);
      if (AnyContains(ranges_, record.key())) view_.Add(record, change->replaced, found);
    }
    return true;
  }

  // Changes nothing, and returns false, if the ranges have too many keys that changed.
  bool ReadByKey(std::uint64_t start) {
    std::vector<Change> changes;
    const std::uint64_t limit = WorkCounter::count() + kMaxByKey + enough_ + ranges_.size();
    const auto visit = [&](const KeyVersions& versions) {
      const std::size_t most = changes.size() + enough_ + 1;
      versions.VisitFrom(from_, [&](const Record& record, const Record* before) {
        if (record.mod_revision() >= until_) return false;
        WorkCounter::Add(1);
        if (record.position() >= start) view_.Add(record, before, changes);
        return changes.size() < most;
      });
      return WorkCounter::count() <= limit;
    };
    for (const KeyRange& range : ranges_) {
      const std::shared_lock lock(store_.mutex_);
      if (!store_.tree_.ScanChanged(range, from_, visit)) return false;
    }
    std::ranges::sort(changes, {}, [](const Change& change) { return change.record->position(); });
    found = std::move(changes);
    return true;
  }

  const MvccView& view_;
  const MvccStore& store_;
  const std::span<const KeyRange> ranges_;
  const Revision from_;
  Revision until_;
  const std::size_t enough_;
  // Where reading in order goes on. The position is 0 at the start of `from_`.
  std::uint64_t position_ = 0;
  Revision reached_;
};

// What is compacted may be freed as soon as the lock is released.
void MvccView::Add(const Record& record, const Record* replaced, std::vector<Change>& out) const {
  const Revision compacted = compact_revisions().At(record.key());
  if (record.mod_revision() < compacted) return;
  const bool kept =
      record.mod_revision() > compacted && replaced != nullptr && !replaced->deleted();
  out.push_back({&record, kept ? replaced : nullptr});
}

void MvccView::ReadNew(Revision from, std::vector<Change>& out,
                       std::vector<KeyRange>& left_out) const {
  const MvccStore& mvcc = store();
  const std::shared_lock lock(mvcc.mutex_);
  auto sliced = std::ranges::lower_bound(mvcc.deletions_, from, {}, &SlicedDeletion::revision);
  for (auto each = sliced; each != mvcc.deletions_.end() && each->revision <= revision_; ++each) {
    left_out.push_back(each->span);
  }
  auto change = mvcc.log_.lower_bound(from);
  while (change != mvcc.log_.end() && change->record->mod_revision() <= revision_) {
    if (sliced != mvcc.deletions_.end() && change->position() >= sliced->first) {
      const std::uint64_t end = (sliced++)->end;
      if (change->position() < end) change = mvcc.log_.lower_bound(end);
    } else if (out.size() < kMaxNewChanges) {
      WorkCounter::Add(1);
      Add(*change->record, change->replaced, out);
      ++change;
    } else {
      out.clear();
      left_out = {KeyRange()};
      return;
    }
  }
}

std::optional<HistoryCursor> MvccView::Read(std::span<const KeyRange> ranges,
                                            const HistoryCursor& from, std::size_t enough,
                                            std::vector<Change>& out, std::int64_t& budget) const {
  const std::uint64_t work_before = WorkCounter::count();
  Search search(*this, ranges, from.revision, enough);
  if (!search.Run(from.after)) return std::nullopt;
  if (search.until() <= from.revision) return from;

  const std::vector<Change>& found = search.found;
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < std::min(found.size(), enough) && bytes < enough << 10;
       ++count) {
    const auto [record, previous] = found[count];
    bytes += record->encoded().size() + (previous != nullptr ? previous->encoded().size() : 0);
  }
  HistoryCursor next{count < found.size() ? RevisionOf(found[count]) : search.until()};
  if (next.revision == from.revision) {
    next.after = search.After(*found[count - 1].record);
  } else {
    while (count > 0 && RevisionOf(found[count - 1]) == next.revision) --count;
  }
  for (const Change& change : std::span(found).first(count)) {
    if (!store().VerifyChecksum(*change.record) ||
        (change.previous != nullptr && !store().VerifyChecksum(*change.previous))) {
      return std::nullopt;
    }
    out.push_back(change);
  }
  budget -= static_cast<std::int64_t>(WorkCounter::count() - work_before);
  return next;
}
}  // namespace holdfast
