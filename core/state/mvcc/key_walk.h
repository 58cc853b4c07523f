#pragma once
#include <list>
#include <memory>

#include "core/state/mvcc/mvcc_store.h"

namespace holdfast {
// Visits, in slices, exactly the records that could be reached when it was made, however far each
// member has swept: first those older than their floor, by key, and then the changes, in order.
class KeyWalk {
 public:
  // Leaves out changes after `last`.
  KeyWalk(const std::shared_ptr<const MvccStore>& space, Revision last);

  // Goes on for about `size` bytes of records. Returns false once it has visited all.
  bool Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit);
  // Whether any record, visited or not, has failed its checksum.
  [[nodiscard]] bool damaged() const { return space_->damage().has_value(); }

 private:
  const MvccStore* space_;
  std::list<MvccStore::Pin> pins_;  // One for each floor.
  CompactRevisions compact_revisions_;
  Revision first_;
  Revision last_;
  bool in_changes_;
  KeyRange keys_left_;
  std::uint64_t resume_ = 0;
};
}  // namespace holdfast
