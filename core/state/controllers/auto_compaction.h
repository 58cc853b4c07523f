#pragma once
#include <cstdint>
#include <deque>
#include <optional>

#include "core/state/store/store.h"

namespace holdfast {
// Decides what --auto-compaction-retention drops. Every member ticks it, so that a new leader
// already knows which revision was the newest one period ago.
class AutoCompaction {
 public:
  // It keeps the history of `period` or of `revisions`, whichever is not zero, or else all.
  AutoCompaction(Duration period, std::int64_t revisions)
      : period_(period), revisions_(revisions) {}

  // Returns the revision to compact to, if that is due.
  [[nodiscard]] std::optional<Revision> Tick(Instant now, const Store& store);

 private:
  struct Sample {
    Instant when;
    Revision revision;
  };

  Revision OldestRetained(Instant now, Revision newest);

  Duration period_;
  std::int64_t revisions_;
  Instant next_tick_;
  std::deque<Sample> samples_;
};
}  // namespace holdfast
