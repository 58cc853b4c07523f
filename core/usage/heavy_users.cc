#include "core/usage/heavy_users.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/reports/findings.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::uint64_t kManyLargeCalls = 8;
// Those must also have sent this much, or have kept a thread reading for this long.
constexpr std::uint64_t kHeavyBytes = 128 << 20;
constexpr Duration kHeavyReading = kHeavyUseWindow / 4;

bool IsHeavy(const holdfastpb::UsageRow& use) {
  return use.large_calls() >= kManyLargeCalls &&
         (use.large_bytes() >= kHeavyBytes ||
          use.reading_us() >= static_cast<std::uint64_t>(kHeavyReading.count()));
}

// The user's busiest row that has large calls, or null.
const holdfastpb::UsageRow* BusiestOf(const auto& rows, const std::string& user) {
  const auto found = std::ranges::find_if(
      rows, [&](const auto& row) { return row.user() == user && row.large_calls() > 0; });
  return found == rows.end() ? nullptr : &*found;
}
}  // namespace

std::vector<holdfastpb::Finding> FindHeavyUsers(const holdfastpb::TopResponse& top) {
  std::vector<holdfastpb::Finding> findings;
  for (const holdfastpb::UsageRow& use : top.tenants()) {
    if (!IsHeavy(use)) continue;
    const std::string who =
        use.user().empty() ? "a caller" : (use.tenant() ? "tenant " : "user ") + Quoted(use.user());
    std::string problem = fmt::format(
        "{} slows other requests: it made {} large reads of {} MiB in all in the last {} s", who,
        use.large_calls(), use.large_bytes() >> 20, top.seconds());
    if (const auto* keys = BusiestOf(top.prefixes(), use.user()))
      problem += ", most under " + Quoted(keys->prefix());
    if (const auto* caller = BusiestOf(top.callers(), use.user())) {
      problem += ", from " + Quoted(caller->address());
      if (!caller->proxy().empty()) problem += " through the proxy at " + Quoted(caller->proxy());
    }
    findings.push_back(MakeFinding(
        Severity::kWarning, "heavy-reads", std::move(problem),
        fmt::format("See `holdfast top`. Have it list once and then watch, or list less.{}",
                    use.tenant() ? " A --rate from `holdfast tenant set` limits its calls." : "")));
  }
  return findings;
}
}  // namespace holdfast
