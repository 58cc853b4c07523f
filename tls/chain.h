#pragma once
#include <cstdint>
#include <ctime>
#include <functional>
#include <optional>
#include <string>

#include "tls/pem.h"

// Verifies certificates by the rules of Go's crypto/x509, so that what works with etcd works here
// and nothing else does. OpenSSL's own verifier differs in both directions: it reads key usages
// that Go ignores, and tries only one of several issuers with the same name. Weak keys, which Go
// takes, are refused. Private to this module.
namespace holdfast::tls {
// Why a certificate was refused.
struct Refusal {
  int code;  // An X509_V_ERR value, which chooses the alert that the other side gets.
  std::string cause;
};
// Empty if there is nothing to refuse.
using Verdict = std::optional<Refusal>;

// The end of a connection at which a certificate is shown.
enum class End : std::uint8_t { kServer, kClient };

struct ChainRules {
  End end;
  std::optional<std::time_t> now;  // Without it, dates are not checked.
};

// Whether its extended key usage, if it has one, allows that end.
bool MayBeUsedAt(const X509* certificate, End end);
// All that can be judged without its issuer: its form, key, dates and use.
Verdict CheckCertificate(const X509* certificate, const ChainRules& rules);

// Looks for a valid chain from shown[0], through any of the others, to any certificate in
// `anchors`, that `check` does not refuse either.
Verdict VerifyChain(const Chain& shown, X509_STORE* anchors, const ChainRules& rules,
                    const std::function<Verdict(const Chain&)>& check);
}  // namespace holdfast::tls
