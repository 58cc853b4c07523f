#pragma once
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "core/server/base/local_member.h"

namespace holdfast {
// Runs bcrypt on the hasher, one password at a time, so that many logins take one thread and
// never the member's. A verified password is remembered until it changes, and callers who send the
// same one share one check. Past the bounds a caller gets errors::kTooManyRequests.
class Passwords {
 public:
  static constexpr std::size_t kMaxJobs = 512;
  // So that guessing at one user's password does not lock the others out.
  static constexpr std::size_t kMaxJobsOfUser = 16;
  static constexpr std::size_t kMaxWaiters = 16384;

  using Verified = std::function<void(Result<Principal>)>;

  explicit Passwords(LocalMember& member) : member_(member) {}

  // Returns the principal if this password has been verified before. It does not wait.
  [[nodiscard]] std::optional<Principal> FindVerified(const std::string& user,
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
  void End(Checks::iterator check, bool matches);

  LocalMember& member_;
  Checks checks_;
  std::deque<Checks::iterator> queue_;
  ByName<std::size_t> checks_of_user_;
  std::size_t waiters_ = 0;
  bool checking_ = false;
  std::size_t hashing_ = 0;
  ByName<std::string> verified_;  // For each user, the fingerprint of its verified password.
};
}  // namespace holdfast
