#pragma once
#include <cstdint>

namespace holdfast {
// Replicated behaviour is used only once the cluster has reached its level.
constexpr std::uint32_t kScrubLevel = 2;
constexpr std::uint32_t kImportLevel = 3;
constexpr std::uint32_t kIsolationLevel = 4;    // Commands carry limits on their work and space.
constexpr std::uint32_t kEarlyCommitLevel = 5;  // Followers count majorities themselves.
constexpr std::uint32_t kFeatureLevel = kEarlyCommitLevel;  // The highest that this program has.
}  // namespace holdfast
