#include "core/state/mvcc/key_walk.h"

#include <utility>

namespace holdfast {
namespace {
// Looking at a record that is then passed over takes time too.
constexpr std::size_t kPassCost = 32;
}  // namespace

KeyWalk::KeyWalk(const std::shared_ptr<const MvccStore>& space, Revision last)
    : space_(space.get()),
      compact_revisions_(space->compact_revisions()),
      first_(space->compacted()),
      last_(last),
      in_changes_(compact_revisions_.Highest({}) == Revision()) {
  std::string end;
  for (auto step = compact_revisions_.steps().rbegin(); step != compact_revisions_.steps().rend();
       ++step) {
    pins_.emplace_back(space, KeyRange{step->first, std::exchange(end, step->first)}, step->second);
  }
}

bool KeyWalk::Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit) {
  std::size_t spent = 0;
  const auto take = [&](const Record& record) {
    spent += record.encoded().size();
    space_->VerifyChecksum(record);
    visit(record);
  };
  if (!in_changes_) {
    std::string next;
    in_changes_ = space_->tree().Scan(keys_left_, Revision(), [&](const KeyVersions& versions) {
      if (spent > size) {
        next = versions.key();
        return false;
      }
      spent += kPassCost;
      const Revision floor = compact_revisions_.At(versions.key());
      const Record* record = versions.At(floor);
      if (record != nullptr && record->mod_revision() < floor) take(*record);
      return true;
    });
    keys_left_.begin = std::move(next);
    return true;
  }
  bool more = false;
  resume_ = space_->ScanChanges(first_, resume_, [&](const Change& change) {
    const Record& record = *change.record;
    if (record.mod_revision() > last_) return false;
    more = spent > size;
    if (more) return false;
    spent += kPassCost;
    if (record.mod_revision() >= compact_revisions_.At(record.key())) take(record);
    return true;
  });
  return more;
}
}  // namespace holdfast
