#pragma once
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/auth/rate_limit.h"
#include "core/usage/usage_ledger.h"
#include "core/watch/watch_usage.h"

namespace holdfast {
// Each tenant's use of its --rate. Any thread may use it.
class RateLimits {
 public:
  Status Charge(const Identity& who, Instant now) {
    if (who.quotas.rate == 0) return {};
    const std::lock_guard lock(mutex_);
    return by_user_[who.user].Charge(who, now);
  }
  void Forget(const std::string& user) {
    const std::lock_guard lock(mutex_);
    by_user_.erase(user);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, RateLimit> by_user_;
};

// What the quotas of tenants and `holdfast top` count, over all the threads of one member.
struct SharedUsage {
  explicit SharedUsage(std::shared_ptr<UsageLedger> counts) : ledger(std::move(counts)) {}

  const std::shared_ptr<UsageLedger> ledger;
  RateLimits calls;
  // Any caller can fetch pages of keys, so --rate limits those as it does other reads.
  RateLimits fetches;
  std::shared_ptr<WatchUsage> watches = std::make_shared<WatchUsage>();
};
}  // namespace holdfast
