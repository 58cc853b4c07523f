#pragma once
#include <cstdint>
#include <map>

#include "core/auth/secrets.h"
#include "core/server/base/local_member.h"

namespace holdfast {
// Keeps a login valid on every member for its TTL after each use, as etcd's simple tokens are on
// one. No call waits for that, and few cause a write, because a deadline is set an eighth of the
// TTL too late. It is moved once half of that slack has gone. The other half covers the uses that
// Readers and proxies serve from their caches, and the time to commit.
class LoginExtender {
 public:
  explicit LoginExtender(LocalMember& member) : member_(member) {}

  // The deadline of a login that is issued or extended at `now`.
  static ClusterTime DeadlineFrom(ClusterTime now, Duration idle_ttl) {
    return now + idle_ttl + idle_ttl / 8;
  }

  [[nodiscard]] ClusterTime DeadlineOf(const Login& login) const;
  // The login must be valid. Returns the time until which further uses need not be noted.
  ClusterTime NoteUse(const Login& login);
  void Turn();

 private:
  using Extensions = std::map<std::uint64_t, LoginTable::Row>;

  // Beyond this, a login is extended by one of its later uses.
  static constexpr std::size_t kMaxWaiting = 1 << 16;
  static constexpr std::size_t kMaxCommandBytes = 64 << 10;
  static constexpr Duration kRetryDelay = 100ms;

  LocalMember& member_;
  Extensions waiting_;
  Extensions proposed_;  // In the one command that is under way.
  Instant not_before_;
};
}  // namespace holdfast
