#pragma once
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/instant.h"
#include "core/base/result.h"
#include "core/base/worker.h"

// What a member needs to enrol hosts. It lets `tls` know no log, and `core/server` no X.509.
// Certificates and keys are PEM. core/api/hosts/hosts.proto defines roles and fingerprints.
namespace holdfast {
constexpr std::string_view kMemberRole = "member";
constexpr std::string_view kProxyRole = "proxy";
constexpr std::string_view kClientRole = "client";

// Members and proxies renew by themselves, and a client only when somebody runs a command.
constexpr Duration DefaultCertificateLifetime(std::string_view role) {
  return role == kClientRole ? 90 * 24h : 24h;
}

struct Authority {
  std::string fingerprint;
  std::string certificate;
  std::string chain;  // What follows a certificate from it.
};

struct CertificateTerms {
  std::string name;
  std::string role;
  std::vector<std::string> hosts;
  Duration lifetime{};
  std::optional<std::int64_t> now{};  // In seconds since 1970, if not by this host's clock.
};

// What the certificate that a caller showed says about it.
struct Applicant {
  std::string key;
  bool self_signed = false;
  std::optional<CertificateTerms> certified;  // If it is from the given CA, in date and in no CRL.
};

// Holds the keys of the cluster's CAs. Any thread may use it.
class Signer {
 public:
  virtual ~Signer() = default;

  // These two are quick.
  [[nodiscard]] virtual bool Holds(std::string_view fingerprint) const = 0;
  // Whether a certificate can have these hosts, and this name unless it is empty.
  virtual Status CheckNames(const std::string& name,
                            const std::vector<std::string>& hosts) const = 0;

  // The CAs in this member's own bundle. The last is the newest whose key it holds.
  virtual Result<std::vector<Authority>> OwnAuthorities() const = 0;
  virtual Result<Applicant> Examine(const std::string& shown, const Authority& authority) const = 0;
  // A certificate for the key in `shown`, followed by the authority's chain.
  virtual Result<std::string> Sign(const std::string& shown, const CertificateTerms& terms,
                                   const Authority& authority) const = 0;
  // The key of this CA, or nothing if it does not hold it.
  [[nodiscard]] virtual std::string KeyOf(std::string_view fingerprint) const = 0;
  // Makes a CA, and holds its key from then on. Its chain leads to `old`, so that those who trust
  // only that one accept its certificates too.
  virtual Result<Authority> MakeSuccessor(const Authority& old, std::int64_t now) = 0;
};

// All of it is for the member's thread.
struct CertificateEnv {
  // Is given the encoded holdfastpb::Trust whenever that may have changed.
  std::function<void(const std::string&)> on_trust;
  // Whether one of this member's own certificates has this common name.
  std::function<bool(const std::string&)> shows_name;
  // Both are null unless the member runs with --enrol.
  Signer* signer = nullptr;
  Worker* worker = nullptr;
};
}  // namespace holdfast
