#pragma once
#include <list>
#include <memory>

#include "core/state/mvcc/mvcc_store.h"

namespace holdfast {
// Iterates, in slices, over exactly the records that were reachable when it was constructed,
// however much garbage this member has collected. The records below their compaction revision come
// first, in key order. The changes follow, in revision order. Snapshots and hashes are made from
// it.
class MvccIterator {
 public:
  // Leaves out changes after `last`.
  MvccIterator(const std::shared_ptr<const MvccStore>& mvcc, Revision last);

  // Visits about `size` bytes of records. Returns false once it has visited all.
  bool Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit);
  // Inside `visit`: the record's stamp, if it is the first change of a revision that has one.
  std::optional<RevisionStamp> NewStamp(const Record& record);
  // Whether any record, visited or not, has failed its checksum.
  [[nodiscard]] bool damaged() const { return mvcc_->damage().has_value(); }

 private:
  const MvccStore* mvcc_;
  std::list<MvccStore::Pin> pins_;  // One for each compaction revision.
  CompactRevisions compact_revisions_;
  Revision first_;
  Revision last_;
  bool in_changes_;
  KeyRange keys_left_;
  std::uint64_t resume_ = 0;
  Revision stamped_;
};
}  // namespace holdfast
