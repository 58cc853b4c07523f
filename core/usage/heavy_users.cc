#include "core/usage/heavy_users.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/reports/findings.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::uint64_t kManyLargeCalls = 4;
constexpr std::uint64_t kManySlowCalls = 4;
// Heavy use moves this much, or keeps a thread reading for this long.
constexpr std::uint64_t kHeavyBytes = 128 << 20;
constexpr auto kHeavyReadingUs = static_cast<std::uint64_t>(kHeavyUseWindow.count()) / 4;

std::uint64_t BytesOf(const holdfastpb::UsageRow& use) {
  return use.received_bytes() + use.sent_bytes();
}

bool KeepsMakingLargeReads(const holdfastpb::UsageRow& use) {
  return use.large_calls() >= kManyLargeCalls &&
         (use.large_bytes() >= kHeavyBytes || use.reading_us() >= kHeavyReadingUs);
}

// How many small calls of other users were slow while this one's use was heavy, and more than all
// of theirs. Zero if it was not.
std::uint64_t SlowedBy(const holdfastpb::UsageRow& use, const holdfastpb::TopResponse& top) {
  std::uint64_t bytes = 0;
  std::uint64_t reading_us = 0;
  std::uint64_t slow = 0;
  for (const holdfastpb::UsageRow& other : top.tenants()) {
    if (&other == &use) continue;
    bytes += BytesOf(other);
    reading_us += other.reading_us();
    slow += other.slow_calls() - std::min(other.slow_calls(), other.large_calls());
  }
  const bool most = BytesOf(use) >= std::max(bytes, kHeavyBytes) ||
                    use.reading_us() >= std::max(reading_us, kHeavyReadingUs);
  return most ? slow : 0;
}

// The user's busiest prefix and host. With `large`, of those that have large calls.
std::string WhereOf(const std::string& user, const holdfastpb::TopResponse& top, bool large) {
  const auto fits = [&](const holdfastpb::UsageRow& row) {
    return row.user() == user && (!large || row.large_calls() > 0);
  };
  std::string text;
  const auto keys = std::ranges::find_if(top.prefixes(), fits);
  if (keys != top.prefixes().end() && !keys->prefix().empty())
    text += ", most under " + Quoted(keys->prefix());
  const auto caller = std::ranges::find_if(top.callers(), fits);
  if (caller == top.callers().end()) return text;
  if (!caller->address().empty()) text += ", from " + Quoted(caller->address());
  if (!caller->proxy().empty()) text += " through the proxy at " + Quoted(caller->proxy());
  return text;
}
}  // namespace

std::vector<holdfastpb::Finding> FindHeavyUsers(const holdfastpb::TopResponse& top) {
  std::vector<holdfastpb::Finding> findings;
  for (const holdfastpb::UsageRow& use : top.tenants()) {
    const std::string who =
        use.user().empty() ? "a caller" : (use.tenant() ? "tenant " : "user ") + Quoted(use.user());
    const std::string limit =
        use.tenant() ? " A --rate from `holdfast tenant set` limits its calls." : "";
    if (KeepsMakingLargeReads(use)) {
      findings.push_back(MakeFinding(
          Severity::kWarning, "heavy-reads",
          fmt::format("{} slows other requests: it made {} large reads of {} MiB in all in the "
                      "last {} s{}",
                      who, use.large_calls(), use.large_bytes() >> 20, top.seconds(),
                      WhereOf(use.user(), top, /*large=*/true)),
          "See `holdfast top`. Have it list once and then watch, or list less." + limit));
    } else if (const std::uint64_t slow = SlowedBy(use, top); slow >= kManySlowCalls) {
      findings.push_back(MakeFinding(
          Severity::kWarning, "heavy-use",
          fmt::format("{} calls of others were slow in the last {} s, while {} made most of the "
                      "load: {} calls, {} MiB in and {} MiB out{}",
                      slow, top.seconds(), who, use.calls(), use.received_bytes() >> 20,
                      use.sent_bytes() >> 20, WhereOf(use.user(), top, /*large=*/false)),
          "See `holdfast top`, and the slow requests in the log." + limit));
    }
  }
  return findings;
}
}  // namespace holdfast
