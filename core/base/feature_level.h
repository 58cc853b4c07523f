#pragma once
#include <cstdint>

namespace holdfast {
// Replicated behaviour is used only once the cluster has reached its level.
constexpr std::uint32_t kScrubLevel = 2;
constexpr std::uint32_t kImportLevel = 3;
constexpr std::uint32_t kIsolationLevel = 4;    // Commands carry limits on their work and space.
constexpr std::uint32_t kEarlyCommitLevel = 5;  // Followers count majorities themselves.
constexpr std::uint32_t kEnrolmentLevel = 5;    // Hosts enrol with a token, and can be revoked.
constexpr std::uint32_t kHistoryLevel = 5;      // Revisions have a time and a caller.
constexpr std::uint32_t kLogOutLevel = 5;       // A login can be ended.
constexpr std::uint32_t kTenantApplyLevel = 5;  // Tenants are defined whole, and tokens have kinds.
constexpr std::uint32_t kFeatureLevel = kEarlyCommitLevel;  // The highest that this program has.
}  // namespace holdfast
