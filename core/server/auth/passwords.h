#pragma once
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "core/server/serving.h"

namespace holdfast {
// Runs bcrypt on the hasher, one password at a time, so that a storm of logins takes one thread and
// never the member's. A password that was right is remembered until it changes, and callers who
// show the same one share one check. Past the bounds a caller gets errors::kTooManyRequests.
class Passwords {
 public:
  static constexpr std::size_t kMaxJobs = 512;
  // So that guessing at one user's password does not lock the others out.
  static constexpr std::size_t kMaxJobsOfUser = 16;
  static constexpr std::size_t kMaxWaiters = 16384;

  using Verified = std::function<void(Result<Principal>)>;

  explicit Passwords(Serving& serving) : serving_(serving) {}

  // Without waiting: the principal, if this password has been found right before.
  [[nodiscard]] std::optional<Principal> Recall(const std::string& user,
                                                const std::string& password) const;
  // `call` may be null. If it has ended when its turn comes, the check is skipped.
  void Verify(const std::string& user, const std::string& password, CallPtr call, Verified done);
  // For setting a password. It goes ahead of the logins.
  void Hash(std::string password, std::function<void(Result<std::string>)> done);

 private:
  struct Check {
    std::string user;
    std::string password;
    std::string hash;  // Empty if the user cannot log in.
    std::vector<std::pair<CallPtr, Verified>> waiters;
  };
  using Checks = std::map<std::string, Check>;  // By fingerprint.

  [[nodiscard]] std::string HashOf(const std::string& user) const;
  void StartNext();
  void End(Checks::iterator check, bool right);

  Serving& serving_;
  Checks checks_;
  std::deque<Checks::iterator> queue_;
  ByName<std::size_t> checks_of_user_;
  std::size_t waiters_ = 0;
  bool checking_ = false;
  std::size_t hashing_ = 0;
  ByName<std::string> right_;  // Each user's fingerprint of its right password.
};
}  // namespace holdfast
