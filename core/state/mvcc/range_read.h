#pragma once
#include <string>

#include "core/state/mvcc/mvcc_store.h"
#include "core/state/mvcc/range_answer.h"

namespace holdfast {
// One Range over a key space, in as many steps as the caller likes. If the space changes between
// steps, the caller holds a pin on revision().
class RangeRead {
 public:
  // `query` must outlive it, and be readable in `space`. `hidden` is the length of a jail's prefix.
  RangeRead(const MvccStore& space, const RangeQuery& query, std::size_t hidden = 0)
      : space_(space),
        query_(query),
        revision_(query.revision == Revision() ? space.latest() : query.revision),
        answer_(query, hidden) {}

  // Appends records, and does work worth about `size` bytes. Returns true once all are out.
  bool Step(std::size_t size, std::string& out);
  // Appends the rest of the RangeResponse, but for its header.
  void Finish(std::string& out);

  [[nodiscard]] Revision revision() const { return revision_; }

 private:
  // Scans while the answer wants records, and then only counts the rest.
  void Advance(std::size_t size, std::string& out);
  void Scan(std::size_t size, std::string& out);
  void Count(std::size_t size);

  const MvccStore& space_;
  const RangeQuery& query_;
  Revision revision_;
  RangeAnswer answer_;
  std::optional<KeyRange> rest_;  // Once a step has stopped short.
  bool scanned_ = false;
  std::int64_t count_ = 0;
};
}  // namespace holdfast
