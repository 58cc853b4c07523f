#pragma once
#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <set>

#include "core/server/auth/login_extender.h"
#include "core/server/auth/passwords.h"
#include "core/server/base/local_member.h"

namespace holdfast {
// Finds out who a caller is: by its token if it has one, else by its password, else by the name in
// its certificate. A call that a proxy forwards never acts as that proxy.
class Authenticator final : public CallerSource {
 public:
  Authenticator(LocalMember& member, Passwords& passwords, LoginExtender& logins);

  [[nodiscard]] CallerPtr Known(const CredentialsPtr& credentials) override;
  void Identify(CredentialsPtr credentials, CallPtr call, Done done) override;
  void CatchUp(std::function<void(const Status&)> then) override;
  [[nodiscard]] Result<IdentityPtr> RightsOf(const Caller& caller) const override {
    return member_.store.access.Identify(caller.principal);
  }
  [[nodiscard]] std::uint64_t generation() const override {
    return member_.store.access.generation();
  }
  // For calls that anybody may make. It waits only for a token or a password that is not cached.
  void IdentifyIfAny(const CallPtr& call, std::function<void(bool known)> done);

 private:
  static constexpr std::size_t kMaxCacheBytes = 16 << 20;  // Beyond it, the cache is cleared.
  // What has been audited as seen through a proxy is forgotten after this long, or at this many.
  static constexpr Duration kProxiedPeriod = 1h;
  static constexpr std::size_t kMaxProxied = 1 << 18;

  // These find the principal without running bcrypt. AttachRights adds what it may do.
  Result<Caller> FromToken(const std::string& token);
  Principal FromCertificate(const Credentials& credentials);
  Result<Caller> FromCredentials(const Credentials& credentials);
  void ClearCacheIfStaleOrFull();
  void AuditProxied(const Credentials& credentials, const Principal& principal);
  Result<CallerPtr> AttachRights(const CredentialsPtr& credentials, Result<Caller> caller);
  void IdentifyNow(const CredentialsPtr& credentials, CallPtr call, Done done);

  LocalMember& member_;
  Passwords& passwords_;
  LoginExtender& logins_;
  CallerPtr anonymous_;
  // The key is the address of the credentials, which holding them keeps from being reused.
  absl::flat_hash_map<const Credentials*, std::pair<CredentialsPtr, CallerPtr>> cache_;
  std::size_t cache_bytes_ = 0;
  std::uint64_t cache_generation_ = 0;
  std::set<std::string> proxied_;  // Hashes.
  Instant proxied_until_;
};
}  // namespace holdfast
