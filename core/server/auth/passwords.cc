#include "core/server/auth/passwords.h"

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast {
namespace {
// It bounds the queue. Only a user who came from etcd can have a password beyond 72 bytes.
constexpr std::size_t kMaxShownPasswordBytes = 1024;

// The stored hash salts the fingerprint, and invalidates it once the password is changed.
std::string Fingerprint(std::string_view user, std::string_view password, std::string_view hash) {
  std::string all;
  for (const std::string_view part : {user, password, hash}) AppendSized(all, part);
  return Sha256(all);
}

Error HasherBusy() { return errors::kTooManyRequests.Because("too many passwords await hashing"); }
}  // namespace

std::string Passwords::HashOf(const std::string& user) const {
  const User* account = FindIn(member_.store.access.tables().users, user);
  return account != nullptr ? account->password_hash : std::string();
}

std::optional<Principal> Passwords::FindVerified(const std::string& user,
                                                 const std::string& password) const {
  const User* account = FindIn(member_.store.access.tables().users, user);
  const std::string* matches = FindIn(verified_, user);
  if (account == nullptr || matches == nullptr ||
      !SameSecret(*matches, Fingerprint(user, password, account->password_hash))) {
    return std::nullopt;
  }
  return Principal{Proof::kPassword, user, account->serial, {}};
}

void Passwords::Verify(const std::string& user, const std::string& password, CallPtr call,
                       Verified done) {
  if (password.size() > kMaxShownPasswordBytes) return done(errors::kAuthFailed);
  if (std::optional<Principal> known = FindVerified(user, password)) return done(std::move(*known));
  std::string hash = HashOf(user);
  std::string fingerprint = Fingerprint(user, password, hash);
  auto check = checks_.find(fingerprint);
  if (waiters_ >= kMaxWaiters) return done(HasherBusy());
  if (check == checks_.end()) {
    if (checks_.size() >= kMaxJobs || checks_of_user_[user] >= kMaxJobsOfUser)
      return done(HasherBusy());
    ++checks_of_user_[user];
    check =
        checks_.emplace(std::move(fingerprint), Check{user, password, std::move(hash), {}}).first;
    queue_.push_back(check);
  }
  ++waiters_;
  check->second.waiters.emplace_back(std::move(call), std::move(done));
  StartNext();
}

void Passwords::StartNext() {
  const auto left = [](const auto& waiter) { return waiter.first && waiter.first->done(); };
  while (!checking_ && !queue_.empty()) {
    const Checks::iterator check = queue_.front();
    queue_.pop_front();
    if (std::ranges::all_of(check->second.waiters, left)) {
      End(check, false);
      continue;
    }
    checking_ = true;
    const auto matches = std::make_shared<bool>(false);
    member_.env.hasher.Run(
        [matches, password = check->second.password, hash = check->second.hash,
         cost = member_.options.bcrypt_cost] {
          // An unknown user takes as long as a known one.
          if (hash.empty()) HashPassword("", cost, std::string(kSaltBytes, '\0'));
          *matches = VerifyPassword(password, hash);
        },
        [this, check, matches] {
          checking_ = false;
          End(check, *matches);
          StartNext();
          member_.consensus.Wake();
        });
  }
}

void Passwords::End(Checks::iterator check, bool matches) {
  const Checks::node_type ended = checks_.extract(check);
  const Check& done = ended.mapped();
  waiters_ -= done.waiters.size();
  if (--checks_of_user_[done.user] == 0) checks_of_user_.erase(done.user);
  const auto& users = member_.store.access.tables().users;
  if (verified_.size() > 2 * users.size()) {
    std::erase_if(verified_, [&](const auto& known) { return !users.contains(known.first); });
  }
  // The password may have been changed meanwhile.
  if (matches && HashOf(done.user) == done.hash) verified_[done.user] = ended.key();
  const std::optional<Principal> principal = FindVerified(done.user, done.password);
  for (const auto& [call, verified] : done.waiters) {
    verified(principal ? Result<Principal>(*principal) : errors::kAuthFailed);
  }
}

void Passwords::Hash(std::string password, std::function<void(Result<std::string>)> done) {
  if (const Status form = CheckPasswordForm(password); !form.ok()) return done(form.error());
  if (hashing_ >= kMaxJobs) return done(HasherBusy());
  ++hashing_;
  const auto hash = std::make_shared<std::string>();
  member_.env.hasher.Run(
      [hash, password = std::move(password), cost = member_.options.bcrypt_cost,
       salt = member_.env.random_bytes(kSaltBytes)] { *hash = HashPassword(password, cost, salt); },
      [this, hash, done = std::move(done)] {
        --hashing_;
        done(std::move(*hash));
        member_.consensus.Wake();
      });
}
}  // namespace holdfast
