#include "core/health/round_trips.h"

#include <algorithm>

namespace holdfast {
void RoundTrips::Add(Instant now, Duration sample) {
  if (count_ == 0) {
    window_.fill(sample);
    best_.fill(sample);
    recent_ = sample;
  }
  window_[count_++ % window_.size()] = sample;
  distance_ = std::ranges::min(window_);
  if (now - best_since_ > 15s) {
    best_ = {sample, best_[0]};
    best_since_ = now;
  }
  best_[0] = std::min(best_[0], sample);
  jitter_ += (std::min(sample - distance_, std::max<Duration>(distance_, 25ms)) - jitter_) / 8;
  recent_ += (sample - recent_) / 4;
}
}  // namespace holdfast
