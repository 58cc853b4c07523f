#pragma once
#include <memory>

#include "core/state/mvcc/mvcc_store.h"

namespace holdfast {
// An MvccStore as it was at one revision, for any thread. Later writes and compactions do not show
// in it, and what it can read stays in memory. It is cheap to copy.
class MvccView final : public History {
 public:
  // `pin` keeps all that was not compacted.
  MvccView(std::shared_ptr<const MvccStore::Pin> pin, Revision revision)
      : pin_(std::move(pin)), revision_(revision), compacted_(compact_revisions().Lowest({})) {}

  // Takes in later writes, but not yet the compactions that came with them.
  void AdvanceTo(Revision revision) { revision_ = revision; }

  [[nodiscard]] const std::shared_ptr<const MvccStore::Pin>& pin() const { return pin_; }
  [[nodiscard]] const MvccStore& store() const { return **pin_; }
  [[nodiscard]] const CompactRevisions& compact_revisions() const {
    return pin_->compact_revisions();
  }
  // As MvccStore's.
  Status CheckReadable(const KeyRange& range, Revision revision) const {
    return holdfast::CheckReadable(compact_revisions(), revision_, range, revision);
  }

  [[nodiscard]] Revision revision() const override { return revision_; }
  [[nodiscard]] Revision compacted() const override { return compacted_; }
  // These changes are not verified, as they were made moments ago.
  void ReadNew(Revision from, std::vector<Change>& out,
               std::vector<KeyRange>& left_out) const override;
  // A range with few of the changes is read from the index by key, so that it costs only its own.
  std::optional<HistoryCursor> Read(std::span<const KeyRange> ranges, const HistoryCursor& from,
                                    std::size_t enough, std::vector<Change>& out,
                                    std::int64_t& budget) const override;

 private:
  class Search;

  // Adds a change as this view has it, unless it is compacted.
  void Add(const Record& record, const Record* replaced, std::vector<Change>& out) const;

  std::shared_ptr<const MvccStore::Pin> pin_;
  Revision revision_;
  Revision compacted_;
};
}  // namespace holdfast
