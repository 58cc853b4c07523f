#pragma once
#include <string>

#include "tests/sim/host.h"

namespace holdfast::sim {
enum class Sabotage : std::uint8_t { kKey, kLease, kUser, kTenant, kSession, kFlippedBit };

// Changes one member's state behind the log's back, as a wrong apply or a bad chip would. `name` is
// the key, user or tenant. A bit is flipped only if that key exists.
void Spoil(Host& host, Sabotage kind, const std::string& name);
}  // namespace holdfast::sim
