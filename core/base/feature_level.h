#pragma once
#include <cstdint>

namespace holdfast {
// Replicated behaviour is used only once the cluster has reached its level.
constexpr std::uint32_t kScrubLevel = 2;
constexpr std::uint32_t kImportLevel = 3;
constexpr std::uint32_t kFeatureLevel = kImportLevel;  // The highest that this program has.
}  // namespace holdfast
