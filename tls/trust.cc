#include "tls/trust.h"

#include <fmt/core.h>
#include <openssl/err.h>

#include <algorithm>

#include "tls/names.h"

namespace holdfast::tls {
namespace {
std::string UnitOf(const X509_NAME* name) { return NameField(name, NID_organizationalUnitName); }

Refusal Revoked(const X509* certificate) {
  return {X509_V_ERR_CERT_REVOKED,
          fmt::format("the certificate of {} is revoked", Describe(certificate))};
}
}  // namespace

Trust::Trust(Use use, Options options, const Chain& authorities, std::vector<Crl> crls,
             std::optional<std::string> pin)
    : use_(use),
      options_(std::move(options)),
      anchors_(X509_STORE_new()),
      crls_(std::move(crls)),
      pin_(std::move(pin)) {
  HOLDFAST_CHECK(anchors_ != nullptr);
  for (const Certificate& anchor : authorities) X509_STORE_add_cert(anchors_.get(), anchor.get());
  if (authorities.empty() && use != Use::kServer && !options_.skip_verify && !pin_)
    X509_STORE_set_default_paths(anchors_.get());
  for (const Crl& crl : crls_) {
    const STACK_OF(X509_REVOKED)* entries = X509_CRL_get_REVOKED(crl.get());
    for (int i = 0; i < sk_X509_REVOKED_num(entries); ++i)
      revoked_serials_.insert(
          BytesOf(X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(entries, i))));
  }
}

Verdict Trust::Judge(const Chain& shown, const std::optional<std::string>& dialled) const {
  if (pin_) return JudgeIssuer(shown);
  const X509* leaf = shown[0].get();
  if (auto refusal = Verify(shown, {dialled ? End::kServer : End::kClient, std::time(nullptr)}))
    return refusal;
  if (auto refusal = CheckAllowed(leaf)) return refusal;
  if (!dialled || (use_ == Use::kPeer && dialled->empty()) || Covers(leaf, *dialled))
    return std::nullopt;
  return Refusal{X509_V_ERR_HOSTNAME_MISMATCH,
                 fmt::format("wrong name: the certificate of {} is not valid for {}",
                             Describe(leaf), Quoted(*dialled))};
}

// Dates do not count, so that a host whose clock is wrong can be told so.
Verdict Trust::JudgeIssuer(const Chain& shown) const {
  const Owned<X509_STORE, X509_STORE_free> pinned(X509_STORE_new());
  HOLDFAST_CHECK(pinned != nullptr);
  for (const Certificate& one : shown) {
    if (FingerprintOf(one.get()) == pin_) X509_STORE_add_cert(pinned.get(), one.get());
  }
  const auto verify = [&](X509_STORE* anchors) {
    return VerifyChain(shown, anchors, {End::kServer, {}},
                       [this](const Chain& chain) { return CheckPeer(chain); });
  };
  ERR_set_mark();
  Verdict refusal = verify(pinned.get());
  if (refusal && refusal->code != X509_V_ERR_INVALID_PURPOSE) refusal = verify(anchors_.get());
  ERR_pop_to_mark();
  if (refusal && refusal->code != X509_V_ERR_INVALID_PURPOSE) {
    refusal->cause +=
        "; check the address, and if the cluster has a new CA, give this host a new "
        "--enrol-token";
  }
  return refusal;
}

Verdict CurrentTrust::CheckName(const X509* certificate) const {
  const std::lock_guard lock(mutex_);
  if (revoked_ == nullptr || revoked_->empty()) return std::nullopt;
  const auto found = revoked_->find(NameField(X509_get_subject_name(certificate), NID_commonName));
  if (found == revoked_->end() || found->second == FingerprintOf(certificate)) return std::nullopt;
  return Revoked(certificate);
}

Verdict Trust::Recheck(const Chain& shown, End end) const { return Verify(shown, {end, {}}); }

Verdict Trust::JudgeOwn(const Chain& own, End end) const {
  if (auto refusal = Verify(own, {end, std::time(nullptr)})) return refusal;
  return use_ == Use::kPeer ? CheckAllowed(own[0].get()) : std::nullopt;
}

// The lists come from the operator's own file, so they are not asked for a signature. One that is
// past its date still counts: refusing everybody would turn a late cron job into an outage.
Verdict Trust::Verify(const Chain& shown, const ChainRules& rules) const {
  // Failed attempts leave errors behind, which a handshake under way would take for its own.
  ERR_set_mark();
  Verdict verdict = VerifyChain(shown, anchors_.get(), rules, [&](const Chain& chain) -> Verdict {
    // As in etcd, whatever was shown is revoked by its serial number alone.
    for (const Certificate& certificate : shown) {
      if (revoked_serials_.contains(BytesOf(X509_get0_serialNumber(certificate.get()))))
        return Revoked(certificate.get());
    }
    // A revoked intermediate in our own bundle counts too, which etcd overlooks. Here the issuer
    // must match, or a leaf's serial number of 1 could take a whole CA with it.
    X509* anchor = chain.back().get();
    if (X509_NAME_cmp(X509_get_subject_name(anchor), X509_get_issuer_name(anchor)) != 0 &&
        std::ranges::any_of(crls_, [&](const Crl& crl) { return IsRevoked(anchor, crl); }))
      return Revoked(anchor);
    return use_ == Use::kPeer ? CheckPeer(chain) : std::nullopt;
  });
  ERR_pop_to_mark();
  return verdict;
}

Verdict Trust::CheckAllowed(const X509* certificate) const {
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
Verdict Trust::CheckPeer(const Chain& chain) const {
  const X509* leaf = chain[0].get();
  const bool ours = std::ranges::any_of(chain, [](const Certificate& certificate) {
    return UnitOf(X509_get_issuer_name(certificate.get())) == kAuthorityUnit;
  });
  if (ours) {
    if (UnitOf(X509_get_subject_name(leaf)) == kMemberUnit) return std::nullopt;
  } else if (!options_.own_authority_only) {
    // Another CA's certificate must be fit to serve a host, unless the operator has named the peers
    // or has given them separate certificates for dialling.
    const bool serves = MayBeUsedAt(leaf, End::kServer) && HasExtension(leaf, NID_subject_alt_name);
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
