#include "tls/enrolment/key_signer.h"

#include <fmt/core.h>
#include <openssl/err.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "core/base/logger.h"
#include "tls/chain.h"
#include "tls/names.h"

namespace holdfast::tls {
namespace {
constexpr std::array kRoleNames = {kMemberRole, kProxyRole, kClientRole};  // In the order of Role.
constexpr std::size_t kMaxHostsOfCertificate = 64;
constexpr Duration kAuthorityLifetime = 3650 * 24h;
constexpr ErrorKind kKeyNotHeld{Code::kUnavailable, "the CA's key is not held here"};

bool IsSignedBy(X509* certificate, const X509* signer) {
  const bool valid = X509_verify(certificate, X509_get0_pubkey(signer)) == 1;
  ERR_clear_error();
  return valid;
}
}  // namespace

std::optional<Role> ParseRole(std::string_view role) {
  const auto* found = std::ranges::find(kRoleNames, role);
  if (found == kRoleNames.end()) return std::nullopt;
  return static_cast<Role>(found - kRoleNames.begin());
}

Certificate IssuerOf(X509* certificate, const Chain& authorities) {
  const auto found = std::ranges::find_if(
      authorities, [&](const Certificate& one) { return IsSignedBy(certificate, one.get()); });
  return found == authorities.end() ? nullptr : *found;
}

void KeySigner::Learn(const std::vector<Key>& keys, const Chain& bundle) {
  for (const Certificate& authority : bundle) {
    if (NameField(X509_get_subject_name(authority.get()), NID_organizationalUnitName) !=
        kAuthorityUnit)
      continue;
    for (const Key& key : keys) {
      if (X509_check_private_key(authority.get(), key.get()) != 1) continue;
      const std::lock_guard lock(mutex_);
      held_[FingerprintOf(authority.get())] = {{authority}, key};
    }
  }
  ERR_clear_error();
}

std::optional<Identity> KeySigner::Find(std::string_view fingerprint) const {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(fingerprint);
  return found == held_.end() ? std::nullopt : std::optional(found->second);
}

bool KeySigner::Holds(std::string_view fingerprint) const { return Find(fingerprint).has_value(); }

std::string KeySigner::KeyOf(std::string_view fingerprint) const {
  const std::optional<Identity> authority = Find(fingerprint);
  return authority ? ToPem(authority->key) : std::string();
}

Status KeySigner::CheckNames(const std::string& name, const std::vector<std::string>& hosts) const {
  if (!name.empty()) HOLDFAST_TRY(CheckName(name));
  if (hosts.size() > kMaxHostsOfCertificate)
    return Invalid(fmt::format("a certificate takes at most {} hosts", kMaxHostsOfCertificate));
  for (const std::string& host : hosts) HOLDFAST_TRY(CheckHost(host));
  return {};
}

// The file has the newest CA first.
Result<std::vector<Authority>> KeySigner::OwnAuthorities() const {
  HOLDFAST_ASSIGN(const Chain bundle, ReadList(bundle_file_, ParseCertificates));
  const auto own = ReadList(stem_ + ".crt", ParseCertificates);
  const Certificate issuer =
      own.ok() && own->size() > 1 ? IssuerOf(own->front().get(), bundle) : nullptr;
  std::vector<Authority> all;
  for (auto one = bundle.rbegin(); one != bundle.rend(); ++one) {
    const Chain chain = *one == issuer ? Chain(own->begin() + 1, own->end()) : Chain{*one};
    all.push_back({FingerprintOf(one->get()), ToPem({*one}), ToPem(chain)});
  }
  std::ranges::stable_partition(all,
                                [this](const Authority& one) { return !Holds(one.fingerprint); });
  if (all.empty() || !Holds(all.back().fingerprint)) return kKeyNotHeld;
  return all;
}

Result<Applicant> KeySigner::Examine(const std::string& shown, const Authority& authority) const {
  HOLDFAST_ASSIGN(const Chain chain, ParseCertificates(shown, "the caller's certificate"));
  X509* leaf = chain[0].get();
  std::array<char, 32> group{};
  const EVP_PKEY* key = X509_get0_pubkey(leaf);
  if (key == nullptr || EVP_PKEY_get_group_name(key, group.data(), group.size(), nullptr) != 1 ||
      std::string_view(group.data()) != SN_X9_62_prime256v1) {
    ERR_clear_error();
    return Invalid("a host enrols with a P-256 key; move its present key aside, and it makes one");
  }
  Applicant applicant{FingerprintOf(leaf),
                      X509_NAME_cmp(X509_get_subject_name(leaf), X509_get_issuer_name(leaf)) == 0,
                      {}};
  const std::optional<Role> role = RoleOf(leaf);
  if (applicant.self_signed || !role) return applicant;
  HOLDFAST_ASSIGN(const Chain issuers, ParseCertificates(authority.certificate, "the CA"));
  HOLDFAST_ASSIGN(const auto crls, ReadList(crl_file_, ParseCrls));
  if (!IssuerOf(leaf, issuers) || CheckCertificate(leaf, {End::kClient, std::time(nullptr)}) ||
      std::ranges::any_of(crls, [&](const Crl& crl) { return IsRevoked(leaf, crl); }))
    return applicant;
  const std::string_view name = kRoleNames.at(static_cast<std::size_t>(*role));
  applicant.certified = {
      NameField(X509_get_subject_name(leaf), NID_commonName), std::string(name), HostsOf(leaf),
      std::clamp<Duration>(LifetimeOf(leaf), 3s, DefaultCertificateLifetime(name))};
  return applicant;
}

Result<std::string> KeySigner::Sign(const std::string& shown, const CertificateTerms& terms,
                                    const Authority& authority) const {
  const std::optional<Identity> issuer = Find(authority.fingerprint);
  if (!issuer) return kKeyNotHeld;
  const std::optional<Role> role = ParseRole(terms.role);
  if (!role) return Invalid(Quoted(terms.role) + " is not a role");
  HOLDFAST_ASSIGN(const Chain chain, ParseCertificates(shown, "the caller's certificate"));
  std::vector<std::string> hosts;
  if (role != Role::kClient) {
    hosts = terms.hosts;
    hosts.insert(hosts.end(), {"localhost", "127.0.0.1", "::1"});
    std::ranges::sort(hosts);
    hosts.erase(std::unique(hosts.begin(), hosts.end()), hosts.end());
  }
  const Key key(X509_get_pubkey(chain[0].get()), EVP_PKEY_free);
  Draft draft = DraftFor(terms.name, *role, hosts, terms.lifetime);
  draft.now = terms.now;
  HOLDFAST_ASSIGN(const Certificate made, tls::Sign(draft, key, &*issuer));
  return ToPem({made}) + authority.chain;
}

Result<Authority> KeySigner::MakeSuccessor(const Authority& old, std::int64_t now) {
  const std::optional<Identity> issuer = Find(old.fingerprint);
  if (!issuer) return kKeyNotHeld;
  const Key key = NewKey();
  Draft draft = DraftOfAuthority(kAuthorityLifetime);
  draft.now = now;
  HOLDFAST_ASSIGN(const Certificate root, tls::Sign(draft, key, nullptr));
  HOLDFAST_ASSIGN(const Certificate cross_signed, tls::Sign(draft, key, &*issuer));
  Learn({key}, {root});
  return Authority{FingerprintOf(root.get()), ToPem({root}),
                   ToPem({cross_signed}) + old.certificate};
}
}  // namespace holdfast::tls
