#include "tls/authority.h"

#include <fmt/core.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <filesystem>

#include "core/base/logger.h"
#include "tls/names.h"
#include "tls/signing.h"

namespace holdfast::tls {
namespace {
namespace fs = std::filesystem;

Status SelfSign(const Draft& draft, const std::string& cert_file, const std::string& key_file) {
  const Key key = NewKey();
  HOLDFAST_ASSIGN(const auto certificate, Sign(draft, key, nullptr));
  HOLDFAST_TRY(MakeFolder(fs::path(cert_file).parent_path()));
  HOLDFAST_TRY(WriteFile(key_file, ToPem(key), kPrivate));
  return WriteFile(cert_file, ToPem({certificate}), kPublic);
}

// While one CA replaces another, ca.crt holds both, in either order.
Result<Identity> OpenAuthority(const std::string& folder) {
  const auto key = ReadFile(folder + "/ca.key");
  if (!key.ok()) {
    return Invalid(key.error().message + "; `holdfast cert init` makes an authority");
  }
  HOLDFAST_ASSIGN(const auto bundle, ReadList(folder + "/ca.crt", ParseCertificates));
  for (const Certificate& certificate : bundle) {
    auto identity = ParseIdentity(ToPem({certificate}), "", *key, "");
    if (identity.ok()) return identity;
  }
  return ReadIdentity(folder + "/ca.crt", folder + "/ca.key");
}

// Renewed certificates stay valid beside their successors, so Revoke must find them all.
std::string RecordOf(const std::string& folder, const std::string& name) {
  return fmt::format("{}/issued/{}.pem", folder, name);
}

// Null for a new holder. Its files may have been moved to its host, which leaves the record.
Certificate LastCertificate(const std::string& stem, const Chain& record) {
  const auto own = ReadList(stem + ".crt", ParseCertificates);
  if (own.ok() && !own->empty()) return own->front();
  return record.empty() ? nullptr : record.back();
}

// Fills in what `holder` leaves out.
Result<Issued> Plan(const Holder& holder, X509* last, const std::vector<Crl>& crls) {
  std::optional<Role> last_role;
  if (last != nullptr) last_role = RoleOf(last);
  if (last != nullptr && !last_role && !holder.role) {
    return Invalid(Quoted(holder.name) +
                   " has a certificate from another tool; to replace it and its key, give --role");
  }
  const Role usual = holder.hosts.empty() ? Role::kClient : Role::kMember;
  Issued plan{holder.role.value_or(last_role.value_or(usual)), holder.hosts, last != nullptr};
  const bool serves = plan.role != Role::kClient;
  if (serves && plan.hosts.empty() && last != nullptr) plan.hosts = HostsOf(last);
  if (plan.role == Role::kProxy && plan.hosts.empty())
    plan.hosts = {"localhost", "127.0.0.1", "::1"};
  if (serves == plan.hosts.empty()) {
    return Invalid(serves
                       ? "a member needs at least one host"
                       : "a client's certificate takes no host; to change its role, give --role");
  }
  // Certificates are public, so whoever holds the old key must not be given a new role with it.
  plan.new_key = holder.new_key || !last_role || plan.role != last_role.value_or(usual) ||
                 std::ranges::any_of(crls, [&](const Crl& crl) { return IsRevoked(last, crl); });
  return plan;
}
}  // namespace

Status CreateAuthority(const std::string& folder, Duration lifetime) {
  if (Exists(folder + "/ca.key") || Exists(folder + "/ca.crt")) {
    return Error(Code::kAlreadyExists,
                 Quoted(folder) + " already holds an authority; make a new one in another folder");
  }
  return SelfSign(DraftOfAuthority(lifetime), folder + "/ca.crt", folder + "/ca.key");
}

Result<Issued> Issue(const std::string& folder, const Holder& holder) {
  HOLDFAST_TRY(CheckName(holder.name));
  HOLDFAST_ASSIGN(const auto authority, OpenAuthority(folder));
  HOLDFAST_ASSIGN(const auto crls, ReadList(folder + "/ca.crl", ParseCrls));
  HOLDFAST_ASSIGN(auto record, ReadList(RecordOf(folder, holder.name), ParseCertificates));
  const std::string stem = folder + "/" + holder.name;
  const Certificate last = LastCertificate(stem, record);
  HOLDFAST_ASSIGN(auto plan, Plan(holder, last.get(), crls));

  if (!plan.new_key && Exists(stem + ".key")) {
    HOLDFAST_ASSIGN(const auto text, ReadFile(stem + ".key"));
    if (const auto pair = ParseIdentity(ToPem({last}), stem + ".crt", text, stem + ".key");
        !pair.ok())
      return Invalid(pair.error().message + "; to replace the key, give --new-key");
  }
  const Key key = plan.new_key ? NewKey() : Key(X509_get_pubkey(last.get()), EVP_PKEY_free);
  const auto certificate =
      Sign(DraftFor(holder.name, plan.role, plan.hosts, holder.lifetime), key, &authority);
  HOLDFAST_TRY(certificate);
  record.push_back(*certificate);
  HOLDFAST_TRY(MakeFolder(folder + "/issued"));
  HOLDFAST_TRY(WriteFile(RecordOf(folder, holder.name), ToPem(record), kPublic));
  if (plan.new_key) HOLDFAST_TRY(WriteFile(stem + ".key", ToPem(key), kPrivate));
  HOLDFAST_TRY(WriteFile(stem + ".crt", ToPem({*certificate}), kPublic));
  return plan;
}

bool IsOwnAuthority(const std::string& ca_file) {
  const auto bundle = ReadList(ca_file, ParseCertificates);
  return bundle.ok() && !bundle->empty() && std::ranges::all_of(*bundle, [](const Certificate& ca) {
           return NameField(X509_get_subject_name(ca.get()), NID_organizationalUnitName) ==
                  kAuthorityUnit;
         });
}

Status Revoke(const std::string& folder, const std::string& name) {
  HOLDFAST_TRY(CheckName(name));
  HOLDFAST_ASSIGN(const auto authority, OpenAuthority(folder));
  HOLDFAST_ASSIGN(const auto record, ReadList(RecordOf(folder, name), ParseCertificates));
  if (record.empty()) {
    return Error(Code::kNotFound,
                 fmt::format("{} has issued nothing to {}", Quoted(folder), Quoted(name)));
  }
  HOLDFAST_ASSIGN(const auto crls, ReadList(folder + "/ca.crl", ParseCrls));

  X509* signer = authority.chain[0].get();
  Crl ours(X509_CRL_new(), X509_CRL_free);
  const Owned<ASN1_TIME, ASN1_TIME_free> now(X509_gmtime_adj(nullptr, 0));
  bool ok = X509_CRL_set_version(ours.get(), X509_CRL_VERSION_2) == 1 &&
            X509_CRL_set_issuer_name(ours.get(), X509_get_subject_name(signer)) == 1 &&
            X509_CRL_set1_lastUpdate(ours.get(), now.get()) == 1 &&
            X509_CRL_set1_nextUpdate(ours.get(), X509_get0_notAfter(signer)) == 1;
  std::string others;
  for (const Crl& crl : crls) {
    if (X509_CRL_cmp(crl.get(), ours.get()) != 0) {
      others += ToPem(crl);
      continue;
    }
    const STACK_OF(X509_REVOKED)* entries = X509_CRL_get_REVOKED(crl.get());
    for (int i = 0; i < sk_X509_REVOKED_num(entries); ++i) {
      X509_REVOKED* copy = X509_REVOKED_dup(sk_X509_REVOKED_value(entries, i));
      ok = ok && X509_CRL_add0_revoked(ours.get(), copy) == 1;
    }
  }
  for (const Certificate& certificate : record) {
    if (IsRevoked(certificate.get(), ours)) continue;
    X509_REVOKED* entry = X509_REVOKED_new();
    ok = ok &&
         X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(certificate.get())) == 1 &&
         X509_REVOKED_set_revocationDate(entry, now.get()) == 1 &&
         X509_CRL_add0_revoked(ours.get(), entry) == 1;
  }
  if (!ok || X509_CRL_sign(ours.get(), authority.key.get(), EVP_sha256()) <= 0) {
    return Error(Code::kInternal, "cannot make a revocation list", TakeOpenSslReason());
  }
  return WriteFile(folder + "/ca.crl", ToPem(ours) + others, kPublic);
}

Status EnsureSelfSigned(const std::string& cert_file, const std::string& key_file,
                        const std::vector<std::string>& hosts, Duration lifetime) {
  const auto old = ReadIdentity(cert_file, key_file);
  if (old.ok() && X509_cmp_current_time(X509_get0_notAfter(old->chain[0].get())) > 0) return {};
  return SelfSign({"holdfast", "holdfast auto-TLS", hosts, "serverAuth,clientAuth", lifetime},
                  cert_file, key_file);
}
}  // namespace holdfast::tls
