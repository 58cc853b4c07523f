#pragma once
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <string>

#include "core/base/instant.h"
#include "core/base/logger.h"
#include "core/usage/usage_tables.h"

namespace holdfast {
// Reads the monotonic clock. Without one, as in the simulator, time passes only between turns.
using ReadClock = Instant (*)();

// The use of one member or proxy: the last minute's calls, the open watches, and each user's
// totals. The meters of its threads and the proxies below it add to it. Any thread may use it.
//
// Each table has a bound, beyond which the rows with the least load are dropped.
class UsageLedger {
 public:
  static constexpr Duration kKept = 1min;
  static constexpr Duration kPeriod = 2s;  // Counts are kept for each of these.
  static constexpr std::size_t kMaxUsersInPeriod = 2048;
  static constexpr std::size_t kMaxRowsInPeriod = 256;  // Of callers, and of prefixes.
  static constexpr std::size_t kMaxTotals = 16384;
  // A caller gets one line in this time, and only so many callers get one.
  static constexpr Duration kSlowLogPeriod = 10s;
  static constexpr std::size_t kMaxSlowLines = 10;

  // A call that takes `slow_after` is slow. With zero, none is.
  UsageLedger(Logger& log, Duration slow_after, ReadClock clock)
      : slow(slow_after), read_clock(clock), log_(log) {}

  // `watches` are changes to the number that are open.
  void Add(Instant now, UsageTables use);
  // Counts a slow call, and logs what `describe` returns unless that is over the limit.
  void LogSlow(Instant now, const UsageKey& caller, const std::function<std::string()>& describe);

  // These take one user, or an empty name for all. Both include the open watches.
  // The periods that ended less than `within` ago, and the present one.
  [[nodiscard]] UsageTables Recent(Instant now, Duration within, std::string_view user) const;
  [[nodiscard]] UsageTables Totals(std::string_view user) const;

  // For a proxy, which passes its counts on. Returns the recent ones, and forgets them all.
  UsageTables TakeRecent(Instant now);
  [[nodiscard]] std::uint64_t slow_calls() const;

  const Duration slow;
  const ReadClock read_clock;

 private:
  struct Period {
    Instant end;
    UsageTables use{};
  };

  Logger& log_;
  mutable std::mutex mutex_;
  std::deque<Period> periods_;
  UsageTables watches_;  // As bounded as the meters and the feeds that hold them.
  UsageTables totals_;   // Only by user.
  std::uint64_t slow_calls_ = 0;
  std::uint64_t slow_not_logged_ = 0;
  std::set<UsageKey> slow_logged_;
  Instant slow_period_end_;
};
}  // namespace holdfast
