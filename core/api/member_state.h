#pragma once
#include <cstdint>

namespace holdfast {
// Where a member is in its life. Each row of the table of methods says in which it is answered.
enum class MemberState : std::uint8_t {
  // It has no cluster, and may yet found one.
  kUnbootstrapped,
  // It knows that there is a cluster, and waits to be admitted.
  kJoining,
  // It has been admitted, or has lost part of its log. Its store may be empty or far behind, so it
  // knows neither the keys, nor the members, nor whether auth is on.
  kCatchingUp,
  kServing,
  // Its store is sound, but it should hold no streams: it has long been without a leader, its disk
  // is stuck, or it is stopping.
  kDegraded,
  // Its store is wrong, and is being reloaded from a peer.
  kRepairing,
  // Its cluster was founded in error, beside one that was still working.
  kFenced,
  kRemoved,
};
}  // namespace holdfast
