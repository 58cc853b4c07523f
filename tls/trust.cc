#include "tls/trust.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>

namespace holdfast::tls {
namespace {
// As in Go, and so in etcd, only the alternative names count.
bool Covers(X509* certificate, const std::string& host) {
  if (IsAddress(host)) return X509_check_ip_asc(certificate, host.c_str(), 0) == 1;
  return X509_check_host(certificate, host.data(), host.size(),
                         X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
                         nullptr) == 1;
}

std::string UnitOf(const X509_NAME* name) { return NameField(name, NID_organizationalUnitName); }

std::string ChainProblem(int code, const X509* certificate) {
  const std::string name = Describe(certificate);
  switch (code) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return fmt::format("the certificate of {} expired on {}", name,
                         Describe(X509_get0_notAfter(certificate)));
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return fmt::format("the certificate of {} is not valid until {}; check the clocks", name,
                         Describe(X509_get0_notBefore(certificate)));
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return fmt::format("unknown CA: the certificate of {} is from {}, which is not trusted here",
                         name,
                         Quoted(NameField(X509_get_issuer_name(certificate), NID_commonName)));
    case X509_V_ERR_INVALID_PURPOSE:
      return fmt::format("wrong use: the certificate of {} is not for that end of a connection",
                         name);
    default:
      return fmt::format("the certificate of {} is refused: {}", name,
                         X509_verify_cert_error_string(code));
  }
}

void FreeStack(STACK_OF(X509) * stack) { sk_X509_free(stack); }

// Gives `judge` the chain as OpenSSL wants it.
template <typename Judge>
Status JudgePem(std::string_view pem, Judge judge) {
  HOLDFAST_ASSIGN(const auto certificates, ParseCertificates(pem, "the server's certificate"));
  const Owned<STACK_OF(X509), FreeStack> chain(sk_X509_new_null());
  for (const Certificate& certificate : certificates) {
    HOLDFAST_CHECK(sk_X509_push(chain.get(), certificate.get()) > 0);
  }
  const std::optional<Refusal> refusal = judge(chain.get());
  // This may run inside another library's handshake, which must not find errors of ours.
  ERR_clear_error();
  return refusal ? Error(Code::kUnauthenticated, refusal->cause) : Status();
}
}  // namespace

bool IsAddress(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

Status Trust::JudgeChain(X509_STORE* anchors, std::string_view pem, const std::string& host) const {
  return JudgePem(pem, [&](STACK_OF(X509) * chain) {
    const Owned<X509_STORE_CTX, X509_STORE_CTX_free> store(X509_STORE_CTX_new());
    HOLDFAST_CHECK(store != nullptr &&
                   X509_STORE_CTX_init(store.get(), anchors, sk_X509_value(chain, 0), chain) == 1 &&
                   X509_STORE_CTX_set_default(store.get(), "ssl_server") == 1);
    return Judge(store.get(), host);
  });
}

Status Trust::RecheckChain(std::string_view pem) const {
  return JudgePem(pem, [&](STACK_OF(X509) * chain) { return FindRevoked(chain); });
}

void Trust::set_crls(std::vector<Crl> crls) {
  const std::lock_guard lock(mutex_);
  crls_ = std::move(crls);
}

std::optional<Refusal> Trust::Judge(X509_STORE_CTX* store,
                                    const std::optional<std::string>& dialled) const {
  X509* leaf = X509_STORE_CTX_get0_cert(store);
  if (X509_verify_cert(store) != 1) {
    const int code = X509_STORE_CTX_get_error(store);
    const X509* culprit = X509_STORE_CTX_get_current_cert(store);
    return Refusal{code, ChainProblem(code, culprit == nullptr ? leaf : culprit)};
  }
  const STACK_OF(X509)* chain = X509_STORE_CTX_get0_chain(store);
  if (auto refusal = FindRevoked(chain)) return refusal;
  if (use_ == Use::kPeer) {
    if (auto refusal = CheckPeer(chain)) return refusal;
  }
  if (!dialled) return CheckAllowed(leaf);
  if ((use_ == Use::kPeer && dialled->empty()) || Covers(leaf, *dialled)) return std::nullopt;
  return Refusal{X509_V_ERR_HOSTNAME_MISMATCH,
                 fmt::format("wrong name: the certificate of {} is not valid for {}",
                             Describe(leaf), Quoted(*dialled))};
}

// The lists come from the operator's own file, so they are not asked for a signature. One that is
// past its date still counts: refusing everybody would turn a late cron job into an outage.
std::optional<Refusal> Trust::FindRevoked(const STACK_OF(X509) * chain) const {
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    X509* certificate = sk_X509_value(chain, i);
    for (const Crl& crl : crls_) {
      if (IsRevoked(certificate, crl)) {
        return Refusal{X509_V_ERR_CERT_REVOKED,
                       fmt::format("the certificate of {} is revoked", Describe(certificate))};
      }
    }
  }
  return std::nullopt;
}

std::optional<Refusal> Trust::CheckAllowed(X509* certificate) const {
  const auto& names = options_.allowed_names;
  const auto& hosts = options_.allowed_hosts;
  const std::string name = NameField(X509_get_subject_name(certificate), NID_commonName);
  if ((names.empty() && hosts.empty()) || std::count(names.begin(), names.end(), name) > 0 ||
      std::any_of(hosts.begin(), hosts.end(),
                  [&](const std::string& host) { return Covers(certificate, host); })) {
    return std::nullopt;
  }
  return Refusal{X509_V_ERR_HOSTNAME_MISMATCH,
                 fmt::format("wrong name: the certificate of {} has none of the allowed names",
                             Describe(certificate))};
}

// A peer can read and rewrite everything, and one CA often signs for members and tenants alike.
std::optional<Refusal> Trust::CheckPeer(const STACK_OF(X509) * chain) const {
  X509* leaf = sk_X509_value(chain, 0);
  bool ours = false;
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    ours = ours || UnitOf(X509_get_issuer_name(sk_X509_value(chain, i))) == kAuthorityUnit;
  }
  if (ours) {
    if (UnitOf(X509_get_subject_name(leaf)) == kMemberUnit) return std::nullopt;
  } else if (!options_.own_authority_only) {
    // Another CA's certificate must be fit to serve a host, unless the operator has named the peers
    // or has given them separate certificates for dialling.
    const bool serves = X509_check_purpose(leaf, X509_PURPOSE_SSL_SERVER, 0) == 1 &&
                        X509_get_ext_by_NID(leaf, NID_subject_alt_name, -1) >= 0;
    if (serves || !options_.allowed_names.empty() || !options_.allowed_hosts.empty() ||
        !options_.client_cert_file.empty()) {
      return std::nullopt;
    }
  }
  return Refusal{X509_V_ERR_INVALID_PURPOSE,
                 fmt::format("wrong use: the certificate of {} is not a member's, so it cannot be "
                             "a peer",
                             Describe(leaf))};
}
}  // namespace holdfast::tls
