#include "core/state/mvcc/range_check.h"

#include <algorithm>
#include <utility>

#include "core/state/mvcc/work_counter.h"

namespace holdfast {
std::optional<bool> RangeCheck::Step(const std::shared_ptr<MvccStore>& keys, const KeyRange& range,
                                     RecordPart part, Condition holds, std::size_t& budget) {
  if (keys_.lock() != keys) {
    keys_ = keys;
    next_ = range.begin;
  }
  const auto fails = [&](const Record& record) {
    return keys->VerifyChecksum(record, part) && !holds(record);
  };
  const Revision before = std::exchange(revision_, keys->revision());
  if (before < revision_ && next_ != range.begin) {
    const KeyRange passed{range.begin, next_.value_or(range.end)};
    keys->tree().ScanChanged(passed, before + 1, [&](const KeyVersions& versions) {
      const Record& record = versions.newest();
      if (record.mod_revision() <= before || record.deleted() || !fails(record)) return true;
      next_ = record.key();
      return false;
    });
  }
  if (!next_) return true;
  if (budget == 0) return std::nullopt;

  const std::uint64_t start = WorkCounter::count();
  std::size_t bytes = 0;
  bool failed = false;
  const KeyRange rest{*next_, range.end};
  next_ = keys->ScanSome(rest, revision_, budget, [&](const Record& record) {
    if (bytes / 1024 > budget) return false;
    bytes += part == RecordPart::kWhole ? record.encoded().size() : record.key().size();
    failed = fails(record);
    return !failed;
  });
  // A key that fails again costs nothing, or it could keep other checks from their turn.
  if (next_ != rest.begin) budget -= std::min<std::size_t>(budget, WorkCounter::count() - start);
  return failed || !next_ ? std::optional(!failed) : std::nullopt;
}
}  // namespace holdfast
