#pragma once
#include <array>
#include <cstdint>
#include <memory>

#include "core/base/instant.h"
#include "core/base/result.h"

namespace holdfast {
class Call;

// What a call is waiting for, or doing.
enum class CallStage : std::uint8_t {
  kQueued,
  kReadIndex,
  kCommit,
  kUpstream,
  kReading,
  kBetweenSlices,
  kClient,
};
constexpr std::size_t kCallStages = static_cast<std::size_t>(CallStage::kClient) + 1;

// Is told when a call ends.
class CallAccount {
 public:
  virtual ~CallAccount() = default;
  // `status` is null if the call was cancelled.
  virtual void OnEnd(Call& call, const Status* status) = 0;
};

// What one call has used so far. core/usage/usage_meter.h keeps it up to date.
struct CallUsage {
  std::shared_ptr<CallAccount> account;  // Null unless the call is metered.
  std::uint64_t sent_bytes = 0;
  std::array<Duration, kCallStages> spent{};
  Instant stage_began;
  std::uint32_t slices = 0;
  CallStage stage = CallStage::kQueued;
  // Another call, made on its behalf or in its place, is the one that counts.
  bool counted_elsewhere = false;
};
}  // namespace holdfast
