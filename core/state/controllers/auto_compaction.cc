#include "core/state/controllers/auto_compaction.h"

#include <algorithm>

namespace holdfast {
namespace {
constexpr Duration kTickInterval = 500ms;
constexpr Duration kMaxSampleInterval = 6min;
}  // namespace

std::optional<Revision> AutoCompaction::Tick(Instant now, const Store& store) {
  if (now < next_tick_) return std::nullopt;
  next_tick_ = now + kTickInterval;
  const Revision oldest = OldestRetained(now, store.keys->revision());
  if (oldest <= store.keys->compacted() || store.Alarmed(Alarm::kCorrupt)) return std::nullopt;
  return oldest;
}

Revision AutoCompaction::OldestRetained(Instant now, Revision newest) {
  if (revisions_ > 0) return newest - revisions_;
  if (period_ <= Duration()) return {};
  if (samples_.empty() ||
      now - samples_.back().when >= std::min(period_ / 10, kMaxSampleInterval)) {
    samples_.push_back({now, newest});
  }
  while (samples_.size() > 1 && now - samples_[1].when >= period_) samples_.pop_front();
  return now - samples_.front().when >= period_ ? samples_.front().revision : Revision();
}
}  // namespace holdfast
