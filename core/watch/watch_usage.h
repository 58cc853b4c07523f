#pragma once
#include <map>
#include <mutex>
#include <string>

#include "core/auth/identity.h"

namespace holdfast {
// How many watches each user has at one member or proxy. Any thread may use it.
class WatchUsage {
 public:
  // Counts one more, unless that would be over the user's quota.
  Status Add(const Identity& who, const std::string& user) {
    const std::lock_guard lock(mutex_);
    const auto open = by_user_.find(user);
    HOLDFAST_TRY(who.CheckWatchQuota(open == by_user_.end() ? 0 : open->second));
    ++by_user_[user];
    return {};
  }
  void Remove(const std::string& user) {
    const std::lock_guard lock(mutex_);
    if (--by_user_[user] == 0) by_user_.erase(user);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::size_t> by_user_;
};
}  // namespace holdfast
