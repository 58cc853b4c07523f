#include "tls/signing.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <openssl/ec.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>

#include "core/base/logger.h"
#include "tls/names.h"

namespace holdfast::tls {
namespace {
// So that a host whose clock is behind takes a new certificate at once.
constexpr Duration kBackdating = 1h;
// In the order of Role.
constexpr std::array kUnits = {kMemberUnit, kProxyUnit, kClientUnit};

bool MadeOf(const std::string& text, std::string_view punctuation) {
  return std::all_of(text.begin(), text.end(), [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

bool SetTime(ASN1_TIME* time, std::time_t now, Duration from_now) {
  return X509_time_adj_ex(time, static_cast<int>(from_now / 24h), from_now % 24h / 1s, &now) !=
         nullptr;
}
}  // namespace

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

Status CheckName(const std::string& name) {
  if (!name.empty() && name.size() <= 64 && MadeOf(name, "-_.@:") && name[0] != '.' &&
      absl::AsciiStrToLower(name) != "ca") {
    return {};
  }
  return Invalid(Quoted(name) +
                 " cannot name a certificate: use 1 to 64 letters, digits and - _ . @ : "
                 "with no dot first, and not \"ca\"");
}

Key NewKey() {
  Key key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  HOLDFAST_CHECK(key != nullptr);
  return key;
}

Status CheckHost(const std::string& host) {
  const std::string plain = host.starts_with("*.") ? host.substr(2) : host;
  if (MadeOf(host, ":.") && IsAddress(host)) return {};
  if (!plain.empty() && plain.size() <= 253 && MadeOf(plain, "-_.")) return {};
  return Invalid(Quoted(host) + " is neither a host name nor an address; leave out any port");
}

Draft DraftFor(std::string name, Role role, std::vector<std::string> hosts, Duration lifetime) {
  return {std::move(name), kUnits.at(static_cast<std::size_t>(role)), std::move(hosts),
          role == Role::kClient ? "clientAuth" : "serverAuth,clientAuth", lifetime};
}

// Two authorities must differ in name, to be told apart in one bundle and in error messages.
Draft DraftOfAuthority(Duration lifetime) {
  return {fmt::format("holdfast-ca-{:08x}", std::random_device()()),
          kAuthorityUnit,
          {},
          nullptr,
          lifetime};
}

Result<Certificate> Sign(const Draft& draft, const Key& key, const Identity* issuer) {
  std::string alternatives;
  for (const std::string& host : draft.hosts) {
    HOLDFAST_TRY(CheckHost(host));
    alternatives += fmt::format("{}{}:{}", alternatives.empty() ? "" : ",",
                                IsAddress(host) ? "IP" : "DNS", host);
  }
  const Certificate owner(X509_new(), X509_free);
  X509* made = owner.get();
  X509* signer = issuer == nullptr ? made : issuer->chain[0].get();
  const auto name = [&](int nid, std::string_view text) {
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(made), nid, MBSTRING_UTF8,
                                      reinterpret_cast<const unsigned char*>(text.data()),
                                      static_cast<int>(text.size()), -1, 0) == 1;
  };
  const auto extend = [&](int nid, const char* value) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, signer, made, nullptr, nullptr, 0);
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, nid, value));
    return extension != nullptr && X509_add_ext(made, extension.get(), -1) == 1;
  };
  const Owned<BIGNUM, BN_free> serial(BN_new());
  const std::time_t now = draft.now.value_or(std::time(nullptr));
  const bool authority = draft.extended_usage == nullptr;
  const bool ok =
      X509_set_version(made, X509_VERSION_3) == 1 &&
      BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) != nullptr &&
      SetTime(X509_getm_notBefore(made), now, std::min(draft.lifetime, Duration{}) - kBackdating) &&
      SetTime(X509_getm_notAfter(made), now, draft.lifetime) &&
      name(NID_organizationalUnitName, draft.unit) && name(NID_commonName, draft.name) &&
      X509_set_issuer_name(made, X509_get_subject_name(signer)) == 1 &&
      X509_set_pubkey(made, key.get()) == 1 &&
      extend(NID_basic_constraints, authority ? "critical,CA:TRUE" : "critical,CA:FALSE") &&
      extend(NID_key_usage,
             authority ? "critical,keyCertSign,cRLSign" : "critical,digitalSignature") &&
      extend(NID_subject_key_identifier, "hash") &&
      (issuer == nullptr || extend(NID_authority_key_identifier, "keyid,issuer")) &&
      (authority || extend(NID_ext_key_usage, draft.extended_usage)) &&
      (alternatives.empty() || extend(NID_subject_alt_name, alternatives.c_str())) &&
      X509_sign(made, (issuer == nullptr ? key : issuer->key).get(), EVP_sha256()) > 0;
  if (!ok) return Error(Code::kInternal, "cannot make a certificate", TakeOpenSslReason());
  return owner;
}

std::optional<Role> RoleOf(const X509* certificate) {
  const auto* unit = std::ranges::find(
      kUnits, NameField(X509_get_subject_name(certificate), NID_organizationalUnitName));
  if (unit == kUnits.end()) return std::nullopt;
  return static_cast<Role>(unit - kUnits.begin());
}

Duration LifetimeOf(const X509* certificate) {
  return (SecondsOf(X509_get0_notAfter(certificate)) -
          SecondsOf(X509_get0_notBefore(certificate))) *
             1s -
         kBackdating;
}
}  // namespace holdfast::tls
