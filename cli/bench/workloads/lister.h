#pragma once
#include <cstdint>
#include <deque>
#include <string>

#include "cli/bench/workloads/driver.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/key_range.h"

namespace holdfast::cli::bench {
inline etcdserverpb::RangeRequest RangeRequestFor(const KeyRange& range) {
  etcdserverpb::RangeRequest request;
  request.set_key(range.WireKey());
  request.set_range_end(range.WireEnd());
  return request;
}

// Lists ranges as Kubernetes does: in pages, all read at the revision of the first. It holds one
// cursor for each list that is between two pages, and must outlive its requests.
class Lister {
 public:
  // A `page` of 0 reads a range in one answer.
  Lister(std::int64_t page, bool serializable) : page_(page), serializable_(serializable) {}

  Request Begin(const KeyRange& range) { return Ask({range, 0}); }
  [[nodiscard]] bool can_continue() const { return !cursors_.empty(); }
  Request Continue();
  // The whole range through RangeStream, which etcd has from 3.7.
  [[nodiscard]] Request Stream(const KeyRange& range) const;

 private:
  struct Cursor {
    KeyRange rest;
    std::int64_t revision;
  };

  [[nodiscard]] std::string Message(const Cursor& cursor, std::int64_t limit) const;
  Request Ask(Cursor cursor);

  std::int64_t page_;
  bool serializable_;
  std::deque<Cursor> cursors_;
};
}  // namespace holdfast::cli::bench
