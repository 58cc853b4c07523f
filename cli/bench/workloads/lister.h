#pragma once
#include <cstdint>
#include <deque>
#include <string>

#include "cli/bench/workloads/driver.h"
#include "core/api/key_range.h"

namespace holdfast::cli::bench {
// Lists ranges as Kubernetes does: in pages, all read at the revision of the first. It holds one
// place for each list that is between two pages, and must outlive its requests.
class Lister {
 public:
  // A `page` of 0 reads a range in one answer.
  Lister(std::int64_t page, bool serializable) : page_(page), serializable_(serializable) {}

  Request Begin(const KeyRange& range) { return Ask({range, 0}); }
  [[nodiscard]] bool can_continue() const { return !places_.empty(); }
  Request Continue();
  // The whole range through RangeStream, which etcd has from 3.7.
  [[nodiscard]] Request Stream(const KeyRange& range) const;

 private:
  struct Place {
    KeyRange rest;
    std::int64_t revision;
  };

  [[nodiscard]] std::string Message(const Place& place, std::int64_t limit) const;
  Request Ask(Place place);

  std::int64_t page_;
  bool serializable_;
  std::deque<Place> places_;
};
}  // namespace holdfast::cli::bench
