#include "core/state/controllers/space_quota.h"

#include <algorithm>

#include "core/state/store/tenant_quota.h"

namespace holdfast {
namespace {
// A tenant with much history waits sooner than others, so that it cannot make them wait.
std::int64_t AllowedExcess(const Store& store, const Identity& who, std::int64_t quota) {
  const bool churns = UsageOf(store, who).history() > quota / 8;
  return churns ? quota / 8 : quota / 4;
}
}  // namespace

SpaceVerdict JudgeSpace(const Store& store, const Identity& who, SpaceQuota quota,
                        std::int64_t stored, std::int64_t in_flight) {
  using enum SpaceVerdict;
  const std::int64_t excess = store.bytes() + in_flight + stored - quota.bytes;
  if (quota.bytes < 0 || excess <= 0) return kFits;
  const bool history_may_go = quota.compact_when_full || !store.keys->garbage_collected({});
  const std::int64_t kept = history_may_go ? store.live_bytes() : store.bytes();
  if (stored > quota.bytes - kept) return kFull;
  if (stored + in_flight > quota.bytes - kept) return kWait;
  return excess <= AllowedExcess(store, who, quota.bytes) ? kFits : kWait;
}

std::optional<MemberId> NoSpaceAlarmToClear(const Store& store, SpaceQuota quota, MemberId self,
                                            bool leader, std::int64_t refused) {
  for (const auto& raised : store.alarms) {
    const auto [alarm, member] = raised;
    if (alarm != Alarm::kNoSpace || store.manual_alarms.contains(raised)) continue;
    if (member != self && !leader) continue;
    if (quota.bytes < 0) return member;
    const std::int64_t plenty = quota.bytes / 5;
    const std::int64_t wanted =
        member == self ? std::clamp(refused, quota.bytes / 32, plenty) : plenty;
    if (quota.KeptBytes(store) <= quota.bytes - wanted) return member;
  }
  return std::nullopt;
}
}  // namespace holdfast
