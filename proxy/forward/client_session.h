#pragma once
#include <cstdint>
#include <deque>
#include <memory>

#include "core/api/local_call.h"
#include "core/api/service.h"

namespace holdfast::proxy {
// One user's session with the cluster (thesis, 6.3), which applies each of its sequence numbers at
// most once.
class ClientSession {
 public:
  // The cluster keeps a reply until the floor has passed it, so there is a limit to how far the
  // numbers run ahead of the oldest that is unfinished.
  [[nodiscard]] bool full() const { return unfinished_.size() >= kWindow; }
  std::uint64_t Begin() {
    unfinished_.push_back(true);
    return floor_ + unfinished_.size() - 1;
  }
  // The number will not be sent again.
  void Finish(std::uint64_t sequence) {
    unfinished_.at(sequence - floor_) = false;
    for (; !unfinished_.empty() && !unfinished_.front(); ++floor_) unfinished_.pop_front();
  }
  [[nodiscard]] SessionStamp Stamp(std::uint64_t sequence) const { return {id, sequence, floor_}; }

  std::uint64_t id = 0;  // Zero until it is open.
  std::shared_ptr<UnaryCall> opening;
  Instant used;
  bool expired = false;

 private:
  static constexpr std::size_t kWindow = 4096;

  std::uint64_t floor_ = 1;
  std::deque<bool> unfinished_;
};
}  // namespace holdfast::proxy
