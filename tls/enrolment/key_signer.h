#pragma once
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "core/base/enrolment/signer.h"
#include "tls/signing.h"

// Private to this module.
namespace holdfast::tls {
std::optional<Role> ParseRole(std::string_view role);
// The CA among `authorities` that signed it, or null.
Certificate IssuerOf(X509* certificate, const Chain& authorities);

// Signs with keys that it holds in memory.
class KeySigner final : public Signer {
 public:
  // `stem` is the member's DIR/NAME.
  KeySigner(std::string stem, std::string bundle_file, std::string crl_file)
      : stem_(std::move(stem)),
        bundle_file_(std::move(bundle_file)),
        crl_file_(std::move(crl_file)) {}

  // Holds each key that belongs to one of Holdfast's own CAs in the bundle.
  void Learn(const std::vector<Key>& keys, const Chain& bundle);

  [[nodiscard]] bool Holds(std::string_view fingerprint) const override;
  Status CheckNames(const std::string& name, const std::vector<std::string>& hosts) const override;
  Result<std::vector<Authority>> OwnAuthorities() const override;
  Result<Applicant> Examine(const std::string& shown, const Authority& authority) const override;
  Result<std::string> Sign(const std::string& shown, const CertificateTerms& terms,
                           const Authority& authority) const override;
  [[nodiscard]] std::string KeyOf(std::string_view fingerprint) const override;
  Result<Authority> MakeSuccessor(const Authority& old, std::int64_t now) override;

 private:
  [[nodiscard]] std::optional<Identity> Find(std::string_view fingerprint) const;

  const std::string stem_;
  const std::string bundle_file_;
  const std::string crl_file_;
  mutable std::mutex mutex_;
  std::map<std::string, Identity, std::less<>> held_;  // By fingerprint.
};
}  // namespace holdfast::tls
