#include "tls/enrolment/host_folder.h"

#include <fmt/core.h>
#include <openssl/err.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "core/base/logger.h"
#include "tls/chain.h"
#include "tls/enrolment/key_signer.h"
#include "tls/names.h"

namespace holdfast::tls {
namespace {
Status WriteIfChanged(const std::string& path, const std::string& text, mode_t mode) {
  const Result<std::string> old = ReadFile(path);
  return old.ok() && *old == text ? Status() : WriteFile(path, text, mode);
}

class Folder final : public HostFolder {
 public:
  Folder(EnrolledHost host, Role role, const std::string& crl_file)
      : host_(std::move(host)), role_(role), signer_(host_.stem, bundle_file_, crl_file) {}

  Status Prepare() {
    HOLDFAST_TRY(MakeFolder(host_.folder()));
    const std::string path = host_.stem + ".key";
    if (!Exists(path)) HOLDFAST_TRY(WriteFile(path, ToPem(NewKey()), kPrivate));
    HOLDFAST_ASSIGN(const auto keys, ReadList(path, ParseKeys));
    key_ = keys.at(0);
    return {};
  }

  Signer* signer() override { return role_ == Role::kMember ? &signer_ : nullptr; }

  Result<Holdings> Read() override {
    HOLDFAST_ASSIGN(const Chain bundle, ReadList(bundle_file_, ParseCertificates));
    if (role_ == Role::kMember) {
      HOLDFAST_ASSIGN(const auto keys, ReadList(authority_key_file_, ParseKeys));
      signer_.Learn(keys, bundle);
    }
    Holdings held;
    for (auto one = bundle.rbegin(); one != bundle.rend(); ++one) {
      held.authorities.push_back(FingerprintOf(one->get()));
      held.holds_newest_key = signer_.Holds(held.authorities.back());
      held.can_sign = held.can_sign || held.holds_newest_key;
    }
    held.new_token = HasNewToken();
    const Certificate own = OwnCertificate();
    if (!own) return held;
    held.valid_from = SecondsOf(X509_get0_notBefore(own.get()));
    held.expires_at = SecondsOf(X509_get0_notAfter(own.get()));
    held.lifetime = LifetimeOf(own.get());
    if (const Certificate issuer = IssuerOf(own.get(), bundle))
      held.issuer = FingerprintOf(issuer.get());
    held.fit =
        !held.issuer.empty() && RoleOf(own.get()) == role_ &&
        std::ranges::all_of(host_.hosts, [&](const auto& host) { return Covers(own.get(), host); });
    return held;
  }

  Result<std::shared_ptr<Context>> Dialler(Logger& log) override {
    HOLDFAST_ASSIGN(const Chain bundle, ReadList(bundle_file_, ParseCertificates));
    HOLDFAST_ASSIGN(const std::string shown, ProofOfKey());
    return Context::ForEnrolment({shown, ToPem(key_), bundle.empty() ? "" : ToPem(bundle),
                                  bundle.empty() || HasNewToken() ? host_.pin : ""},
                                 log);
  }

  // Each file is of use without those after it, in case of a crash between them.
  Status Store(const std::string& chain, const std::string& authorities,
               const std::string& authority_keys) override {
    HOLDFAST_ASSIGN(const Chain bundle, ParseCertificates(authorities, "the cluster's CAs"));
    HOLDFAST_ASSIGN(const Chain issued, ParseCertificates(chain, "the new certificate"));
    X509* leaf = issued[0].get();
    if (!IsForOwnKey(leaf) || RoleOf(leaf) != role_ || !IssuerOf(leaf, bundle))
      return Error(Code::kInternal, "the new certificate is for another key, role or CA");
    if (const Verdict refusal = CheckCertificate(leaf, {End::kClient, std::time(nullptr)}))
      return Error(Code::kOutOfRange, "the new certificate would not work here", refusal->cause);
    if (role_ == Role::kMember) HOLDFAST_TRY(StoreKeys(authority_keys, bundle));
    HOLDFAST_TRY(WriteIfChanged(bundle_file_, authorities, kPublic));
    HOLDFAST_TRY(WriteFile(host_.stem + ".crt", chain, kPublic));
    return HasNewToken() ? WriteFile(token_file_, host_.token_id, kPublic) : Status();
  }

  Status SignOwn() override {
    HOLDFAST_ASSIGN(const auto authorities, signer_.OwnAuthorities());
    CertificateTerms terms{host_.name(), host_.role, host_.hosts,
                           DefaultCertificateLifetime(host_.role)};
    if (const Certificate last = OwnCertificate(); last && RoleOf(last.get()) == role_) {
      std::ranges::copy(HostsOf(last.get()), std::back_inserter(terms.hosts));
      if (const Duration lifetime = LifetimeOf(last.get()); lifetime > 1s)
        terms.lifetime = std::min(terms.lifetime, lifetime);
    }
    HOLDFAST_ASSIGN(const std::string shown, ProofOfKey());
    HOLDFAST_ASSIGN(const std::string chain, signer_.Sign(shown, terms, authorities.back()));
    return WriteFile(host_.stem + ".crt", chain, kPublic);
  }

 private:
  [[nodiscard]] bool IsForOwnKey(X509* certificate) const {
    const bool ours = X509_check_private_key(certificate, key_.get()) == 1;
    ERR_clear_error();
    return ours;
  }

  // Null if the file is missing, damaged or for another key, as a new certificate mends all that.
  [[nodiscard]] Certificate OwnCertificate() const {
    const auto chain = ReadList(host_.stem + ".crt", ParseCertificates);
    return chain.ok() && !chain->empty() && IsForOwnKey(chain->front().get()) ? chain->front()
                                                                              : nullptr;
  }

  // A TLS handshake proves a key only along with a certificate for it.
  [[nodiscard]] Result<std::string> ProofOfKey() const {
    if (const Certificate own = OwnCertificate()) return ToPem({own});
    HOLDFAST_ASSIGN(
        const Certificate made,
        Sign({host_.name(), "holdfast enrolling", {}, "clientAuth", 1h}, key_, nullptr));
    return ToPem({made});
  }

  [[nodiscard]] bool HasNewToken() const {
    if (host_.token_id.empty()) return false;
    const Result<std::string> used = ReadFile(token_file_);
    return !used.ok() || *used != host_.token_id;
  }

  // The keys of CAs that are no longer trusted leave the file.
  Status StoreKeys(const std::string& received, const Chain& bundle) {
    HOLDFAST_ASSIGN(const auto keys, ParseKeys(received, "the CA's key"));
    signer_.Learn(keys, bundle);
    std::string text;
    for (const Certificate& authority : bundle)
      text += signer_.KeyOf(FingerprintOf(authority.get()));
    if (text.empty()) return Error(Code::kInternal, "the key that came is not the CA's");
    return WriteIfChanged(authority_key_file_, text, kPrivate);
  }

  const EnrolledHost host_;
  const Role role_;
  const std::string bundle_file_ = host_.folder() + "/ca.crt";
  const std::string authority_key_file_ = host_.folder() + "/ca.key";
  const std::string token_file_ = host_.stem + ".token-id";
  KeySigner signer_;
  Key key_;
};
}  // namespace

std::string EnrolledHost::name() const { return std::filesystem::path(stem).filename(); }

std::string EnrolledHost::folder() const {
  const std::filesystem::path parent = std::filesystem::path(stem).parent_path();
  return parent.empty() ? "." : parent.string();
}

Result<std::unique_ptr<HostFolder>> HostFolder::Open(EnrolledHost host,
                                                     const std::string& crl_file) {
  HOLDFAST_TRY(CheckName(host.name()));
  for (const std::string& one : host.hosts) HOLDFAST_TRY(CheckHost(one));
  const std::optional<Role> role = ParseRole(host.role);
  if (!role) return Invalid(Quoted(host.role) + " is not a role");
  auto folder = std::make_unique<Folder>(std::move(host), *role, crl_file);
  HOLDFAST_TRY(folder->Prepare());
  return std::unique_ptr<HostFolder>(std::move(folder));
}
}  // namespace holdfast::tls
