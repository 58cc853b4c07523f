#pragma once
#include <string>

#include "core/state/mvcc/mvcc_store.h"
#include "core/state/mvcc/reads/range_answer.h"

namespace holdfast {
// Executes one Range over an MvccStore, in as many steps as the caller likes. If the store can
// change between steps, the caller must hold a pin on revision().
class RangeRead {
 public:
  // `query` must outlive it, and be readable. `prefix_size` is the length of a jail's prefix. On a
  // thread that does not own the store, the query must name its revision.
  RangeRead(const MvccStore& mvcc, const RangeQuery& query, std::size_t prefix_size = 0)
      : mvcc_(mvcc),
        query_(query),
        revision_(query.revision == Revision() ? mvcc.latest() : query.revision),
        answer_(query, prefix_size) {}

  // Appends records, and does work worth about `size` bytes. Returns true once all are out.
  bool Step(std::size_t size, std::string& out);
  // Appends the rest of the RangeResponse, but for its header.
  void Finish(std::string& out);

  [[nodiscard]] Revision revision() const { return revision_; }

 private:
  // Scans while the answer wants records, and then only counts the rest.
  void Advance(std::size_t size, std::string& out);
  // One slice of the search for the only record that the query wants.
  void SeekOldest(std::size_t size, std::string& out);
  void Scan(std::size_t size, std::string& out);
  // Scans for a query with a separator: it seeks past each folder, and counts nothing.
  void ScanLevel(std::size_t size, std::string& out);
  void Count(std::size_t size);
  void GoOnFrom(std::optional<std::string> next);

  const MvccStore& mvcc_;
  const RangeQuery& query_;
  Revision revision_;
  RangeAnswer answer_;
  std::optional<KeyRange> rest_;  // What is left to scan, once a step has stopped early.
  bool seeking_oldest_ = query_.wants_oldest() && !query_.range.single();
  bool found_oldest_ = false;
  bool scanned_ = false;
  std::int64_t count_ = 0;
};
}  // namespace holdfast
