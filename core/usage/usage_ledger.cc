#include "core/usage/usage_ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace holdfast {
namespace {
// A table may grow to twice its bound, so that it is seldom sorted.
void Trim(UsageTable& table, std::size_t most, bool closing) {
  if (closing || table.size() > 2 * most) KeepBusiest(table, most);
}

void TrimPeriod(UsageTables& use, bool closing) {
  Trim(use.users, UsageLedger::kMaxUsersInPeriod, closing);
  Trim(use.callers, UsageLedger::kMaxRowsInPeriod, closing);
  Trim(use.prefixes, UsageLedger::kMaxRowsInPeriod, closing);
}

// Thousands of proxies make many rows of watches. Of those that `sum` lacks, it gets the largest.
void AddOpenWatches(const UsageTable& watches, std::string_view user, UsageTable& sum) {
  constexpr std::ptrdiff_t kMaxNewRows = 1000;
  std::vector<const UsageTable::value_type*> fresh;
  for (auto row = watches.lower_bound({std::string(user)}); row != watches.end(); ++row) {
    if (!user.empty() && row->first.user != user) break;
    if (const auto known = sum.find(row->first); known != sum.end()) {
      known->second += row->second;
    } else {
      fresh.push_back(&*row);
    }
  }
  if (std::ssize(fresh) > kMaxNewRows) {
    std::ranges::nth_element(fresh, fresh.begin() + kMaxNewRows, std::greater(),
                             [](const auto* row) { return row->second.watches; });
    fresh.resize(kMaxNewRows);
  }
  for (const auto* row : fresh) sum.insert(*row);
}
}  // namespace

void UsageLedger::Add(Instant now, UsageTables use) {
  const UsageTables watches = use.TakeWatches();
  Trim(use.callers, kMaxRowsInPeriod, /*closing=*/false);
  Trim(use.prefixes, kMaxRowsInPeriod, /*closing=*/false);
  const std::lock_guard lock(mutex_);
  watches_.Add(watches);
  if (use.empty()) return;
  if (periods_.empty() || now >= periods_.back().end) {
    if (!periods_.empty()) TrimPeriod(periods_.back().use, /*closing=*/true);
    periods_.push_back({now + kPeriod});
    while (periods_.front().end <= now - kKept) periods_.pop_front();
  }
  periods_.back().use.Add(use);
  TrimPeriod(periods_.back().use, /*closing=*/false);
  for (const auto& [user, counts] : use.users) totals_.users[user] += counts;
  Trim(totals_.users, kMaxTotals, /*closing=*/false);
}

void UsageLedger::LogSlow(Instant now, const UsageKey& caller,
                          const std::function<std::string()>& describe) {
  std::unique_lock lock(mutex_);
  ++slow_calls_;
  if (now >= slow_period_end_) {
    slow_period_end_ = now + kSlowLogPeriod;
    slow_logged_.clear();
  }
  if (slow_logged_.size() >= kMaxSlowLines || !slow_logged_.insert(caller).second) {
    ++slow_not_logged_;
    return;
  }
  const std::uint64_t others = std::exchange(slow_not_logged_, 0);
  lock.unlock();
  log_.Warn(others == 0 ? describe()
                        : fmt::format("{} (and {} earlier ones, not shown)", describe(), others));
}

UsageTables UsageLedger::Recent(Instant now, Duration within, std::string_view user) const {
  UsageTables sum;
  const std::lock_guard lock(mutex_);
  for (const Period& period : periods_) {
    if (period.end > now - within) sum.Add(period.use, user);
  }
  for (const auto table : kUsageTables) AddOpenWatches(watches_.*table, user, sum.*table);
  return sum;
}

UsageTables UsageLedger::Totals(std::string_view user) const {
  UsageTables sum;
  const std::lock_guard lock(mutex_);
  sum.Add(totals_, user);
  AddOpenWatches(watches_.users, user, sum.users);
  return sum;
}

// What is older was held up by an outage, and the upstream would take it for a burst.
UsageTables UsageLedger::TakeRecent(Instant now) {
  UsageTables recent = Recent(now, 2 * kPeriod, {});
  const std::lock_guard lock(mutex_);
  periods_.clear();
  totals_ = {};
  return recent;
}

std::uint64_t UsageLedger::slow_calls() const {
  const std::lock_guard lock(mutex_);
  return slow_calls_;
}
}  // namespace holdfast
