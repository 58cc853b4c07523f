#include "core/state/mvcc/key_versions.h"

#include <algorithm>
#include <utility>

#include "core/base/check.h"

namespace holdfast {
void KeyVersions::Add(RecordPtr record) {
  if (!older_) older_ = std::make_unique<Older>();
  older_->held += MemorySize(*newest_);
  older_->records.push_back(std::exchange(newest_, std::move(record)));
}

void KeyVersions::DropOldest() {
  HOLDFAST_CHECK(older_ != nullptr);
  std::vector<RecordPtr>& records = older_->records;
  const RecordPtr oldest = std::move(records[older_->first++]);
  older_->held -= MemorySize(*oldest);
  if (older_->first == records.size()) {
    older_.reset();
  } else if (older_->first * 2 >= records.size()) {
    // The vector is rebuilt only once half of it is unused, so a drop takes constant time on
    // average.
    const auto kept =
        records.begin() + static_cast<std::ptrdiff_t>(std::exchange(older_->first, 0));
    records = std::vector(std::make_move_iterator(kept), std::make_move_iterator(records.end()));
  }
}

const Record* KeyVersions::At(Revision revision) const {
  const Record* found = newest_.get();
  if (found->mod_revision() > revision) {
    if (!older_) return nullptr;
    const auto first = older_->records.begin() + static_cast<std::ptrdiff_t>(older_->first);
    const auto after =
        std::partition_point(first, older_->records.end(),
                             [&](const RecordPtr& old) { return old->mod_revision() <= revision; });
    if (after == first) return nullptr;
    found = std::prev(after)->get();
  }
  return found->deleted() ? nullptr : found;
}

void KeyVersions::VisitFrom(Revision revision,
                            absl::FunctionRef<bool(const Record&, const Record*)> visit) const {
  if (newest_->mod_revision() < revision) return;
  const Record* before = nullptr;
  if (older_) {
    const auto first = older_->records.begin() + static_cast<std::ptrdiff_t>(older_->first);
    auto version = std::partition_point(first, older_->records.end(), [&](const RecordPtr& old) {
      return old->mod_revision() < revision;
    });
    if (version != first) before = std::prev(version)->get();
    for (; version != older_->records.end(); before = (version++)->get()) {
      if (!visit(**version, before)) return;
    }
  }
  visit(*newest_, before);
}

void KeyVersions::VisitBack(Revision revision, absl::FunctionRef<bool(const Record&)> visit) const {
  if ((newest_->mod_revision() <= revision && !visit(*newest_)) || !older_) return;
  const auto first = older_->records.begin() + static_cast<std::ptrdiff_t>(older_->first);
  auto after = std::partition_point(first, older_->records.end(), [&](const RecordPtr& old) {
    return old->mod_revision() <= revision;
  });
  while (after != first && visit(**std::prev(after))) --after;
}

Totals KeyVersions::totals() const {
  const bool live = !newest_->deleted();
  return {live ? 1 : 0, live ? PayloadSize(*newest_) : 0,
          MemorySize(*newest_) + (older_ ? older_->held : 0)};
}
}  // namespace holdfast
