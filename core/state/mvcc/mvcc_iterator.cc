#include "core/state/mvcc/mvcc_iterator.h"

#include <utility>

namespace holdfast {
namespace {
// Skipping a record takes time too, which counts as this many bytes.
constexpr std::size_t kSkipCost = 32;
}  // namespace

MvccIterator::MvccIterator(const std::shared_ptr<const MvccStore>& mvcc, Revision last)
    : mvcc_(mvcc.get()),
      compact_revisions_(mvcc->compact_revisions()),
      first_(mvcc->compacted()),
      last_(last),
      in_changes_(compact_revisions_.Highest({}) == Revision()) {
  std::string end;
  for (auto step = compact_revisions_.steps().rbegin(); step != compact_revisions_.steps().rend();
       ++step) {
    pins_.emplace_back(mvcc, KeyRange{step->first, std::exchange(end, step->first)}, step->second);
  }
}

bool MvccIterator::Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit) {
  std::size_t spent = 0;
  const auto take = [&](const Record& record) {
    spent += record.encoded().size();
    mvcc_->VerifyChecksum(record);
    visit(record);
  };
  if (!in_changes_) {
    std::string next;
    in_changes_ = mvcc_->tree().Scan(keys_left_, Revision(), [&](const KeyVersions& versions) {
      if (spent > size) {
        next = versions.key();
        return false;
      }
      spent += kSkipCost;
      const Revision compact_revision = compact_revisions_.At(versions.key());
      const Record* record = versions.At(compact_revision);
      if (record != nullptr && record->mod_revision() < compact_revision) take(*record);
      return true;
    });
    keys_left_.begin = std::move(next);
    return true;
  }
  bool more = false;
  resume_ = mvcc_->ScanChanges(first_, resume_, [&](const Change& change) {
    const Record& record = *change.record;
    if (record.mod_revision() > last_) return false;
    more = spent > size;
    if (more) return false;
    spent += kSkipCost;
    if (record.mod_revision() >= compact_revisions_.At(record.key())) take(record);
    return true;
  });
  return more;
}

std::optional<RevisionStamp> MvccIterator::NewStamp(const Record& record) {
  const Revision revision = record.mod_revision();
  if (!in_changes_ || std::exchange(stamped_, revision) == revision) return std::nullopt;
  return mvcc_->stamps().Find(revision);
}
}  // namespace holdfast
