#pragma once
#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>

#include "core/server/auth/passwords.h"
#include "core/server/serving.h"

namespace holdfast {
// Turns credentials into a caller: a token if there is one, else a password, else a certificate's
// name. A call that a proxy forwards never acts as that proxy.
class Authenticator {
 public:
  using Shown = std::shared_ptr<const Credentials>;
  using Done = std::function<void(Result<CallerPtr>)>;

  Authenticator(Serving& serving, Passwords& passwords);

  // Null unless the answer is at hand.
  [[nodiscard]] CallerPtr Known(const Shown& shown);
  // This member may lag behind the one that issued a token, so it refuses only after a barrier.
  // `call` may be null.
  void Identify(Shown shown, CallPtr call, Done done);
  // For calls that anybody may make. Only a token or a password that is new makes it wait.
  void IdentifyIfAny(const CallPtr& call, std::function<void(bool known)> done);
  // Runs `then` once the state is current, or with the reason why it cannot be made so. Then a
  // refusal may be out of date, and the caller should be sent elsewhere instead.
  void CatchUp(std::function<void(const Status&)> then);

 private:
  static constexpr std::size_t kMaxKnownBytes = 16 << 20;  // Beyond it, all are forgotten.

  // Leaves out the identity.
  [[nodiscard]] Result<Caller> FromToken(const std::string& token) const;
  [[nodiscard]] Principal FromCertificate(const Credentials& shown) const;
  [[nodiscard]] Result<Caller> WithoutHashing(const Credentials& shown) const;
  void ForgetIfStaleOrFull();
  Result<CallerPtr> Complete(const Shown& shown, Result<Caller> caller);
  void Conclude(const Shown& shown, CallPtr call, Done done);

  Serving& serving_;
  Passwords& passwords_;
  CallerPtr anonymous_;
  // Holding the credentials keeps their address from being used again.
  absl::flat_hash_map<const Credentials*, std::pair<Shown, CallerPtr>> known_;
  std::size_t known_bytes_ = 0;
  std::uint64_t known_generation_ = 0;
};
}  // namespace holdfast
