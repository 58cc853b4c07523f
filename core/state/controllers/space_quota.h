#pragma once
#include <cstdint>
#include <optional>

#include "core/state/store/store.h"

// The rules of --quota-backend-bytes: which writes fit, and when the NOSPACE alarm may end.
namespace holdfast {
struct SpaceQuota {
  std::int64_t bytes = 0;  // Negative for no quota.
  bool compact_when_full = true;

  // The bytes of the store that no write can make room in.
  [[nodiscard]] std::int64_t KeptBytes(const Store& store) const {
    return compact_when_full ? store.live_bytes() : store.bytes();
  }
};

enum class SpaceVerdict : std::uint8_t {
  kFits,
  kWait,  // It may fit once history has been freed, or the writes in flight have been applied.
  kFull,
};

// Judges a write that takes `stored` bytes, while writes of `in_flight` bytes are not yet applied.
// The store may be up to a quarter over its quota while history is being freed, so that writes do
// not stop for each compaction.
SpaceVerdict JudgeSpace(const Store& store, const Identity& who, SpaceQuota quota,
                        std::int64_t stored, std::int64_t in_flight);

// The member whose NOSPACE alarm `self` should clear, as there is room again. A member clears its
// own once the `refused` bytes that raised it would fit, and the leader clears any once a fifth of
// the quota is free. An alarm that an operator raised stays.
std::optional<MemberId> NoSpaceAlarmToClear(const Store& store, SpaceQuota quota, MemberId self,
                                            bool leader, std::int64_t refused);
}  // namespace holdfast
