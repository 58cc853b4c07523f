#pragma once
#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>

#include "core/server/auth/passwords.h"
#include "core/server/base/local_member.h"

namespace holdfast {
// Finds out who a caller is: by its token if it has one, else by its password, else by the name in
// its certificate. A call that a proxy forwards never acts as that proxy.
class Authenticator {
 public:
  using CredentialsPtr = std::shared_ptr<const Credentials>;
  using Done = std::function<void(Result<CallerPtr>)>;

  Authenticator(LocalMember& member, Passwords& passwords);

  // Returns null if the credentials are invalid, or cannot be checked without waiting.
  [[nodiscard]] CallerPtr Known(const CredentialsPtr& credentials);
  // This member may lag behind the one that issued a token, so it refuses only after a
  // ReadIndex. `call` may be null.
  void Identify(CredentialsPtr credentials, CallPtr call, Done done);
  // For calls that anybody may make. It waits only for a token or a password that is not cached.
  void IdentifyIfAny(const CallPtr& call, std::function<void(bool known)> done);
  // Runs `then` after a ReadIndex. If that fails, a refusal may be out of date, so the caller
  // should get the error instead, which sends it to another member.
  void CatchUp(std::function<void(const Status&)> then);

 private:
  static constexpr std::size_t kMaxCacheBytes = 16 << 20;  // Beyond it, the cache is cleared.

  // These find the principal without running bcrypt. AttachRights adds what it may do.
  [[nodiscard]] Result<Caller> FromToken(const std::string& token) const;
  [[nodiscard]] Principal FromCertificate(const Credentials& credentials) const;
  [[nodiscard]] Result<Caller> FromCredentials(const Credentials& credentials) const;
  void ClearCacheIfStaleOrFull();
  Result<CallerPtr> AttachRights(const CredentialsPtr& credentials, Result<Caller> caller);
  void IdentifyNow(const CredentialsPtr& credentials, CallPtr call, Done done);

  LocalMember& member_;
  Passwords& passwords_;
  CallerPtr anonymous_;
  // The key is the address of the credentials, which holding them keeps from being reused.
  absl::flat_hash_map<const Credentials*, std::pair<CredentialsPtr, CallerPtr>> cache_;
  std::size_t cache_bytes_ = 0;
  std::uint64_t cache_generation_ = 0;
};
}  // namespace holdfast
