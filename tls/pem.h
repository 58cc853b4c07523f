#pragma once
#include <openssl/x509.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/result.h"
#include "tls/files.h"

// Certificates, keys and revocation lists, to and from files. Private to this module.
namespace holdfast::tls {
template <auto Free>
struct Freer {
  void operator()(auto* object) const { Free(object); }
};
template <typename T, auto Free>
using Owned = std::unique_ptr<T, Freer<Free>>;

using Certificate = std::shared_ptr<X509>;
using Chain = std::vector<Certificate>;  // The leaf comes first.
using Key = std::shared_ptr<EVP_PKEY>;
using Crl = std::shared_ptr<X509_CRL>;

// The organisational units by which `holdfast cert` marks what a certificate is for.
constexpr std::string_view kAuthorityUnit = "holdfast authority";
constexpr std::string_view kMemberUnit = "holdfast member";
constexpr std::string_view kProxyUnit = "holdfast proxy";
constexpr std::string_view kClientUnit = "holdfast client";

// A certificate, its intermediates and its key.
struct Identity {
  Chain chain;
  Key key;
};

// Errors start with the file's name. A file that is cut short is an error, even after whole items.
Result<std::vector<Certificate>> ParseCertificates(std::string_view text, const std::string& path);
Result<std::vector<Crl>> ParseCrls(std::string_view text, const std::string& path);
Result<std::vector<Key>> ParseKeys(std::string_view text, const std::string& path);
Result<Identity> ParseIdentity(std::string_view certificate, const std::string& certificate_path,
                               std::string_view key, const std::string& key_path);
Result<Identity> ReadIdentity(const std::string& certificate_path, const std::string& key_path);

std::string ToPem(const std::vector<Certificate>& certificates);
std::string ToPem(const Key& key);
std::string ToPem(const Crl& crl);

// Shares the certificates of OpenSSL's list, which may be null.
Chain ToChain(const STACK_OF(X509) * list);
std::string BytesOf(const ASN1_STRING* string);
// Since 1970, or zero if it cannot be read.
std::int64_t SecondsOf(const ASN1_TIME* time);
// Of its public key: the first 20 bytes of the SHA-256, in hex.
std::string FingerprintOf(const X509* certificate);

bool HasExtension(const X509* certificate, int nid);
bool IsCritical(const X509* certificate, int nid);
// Null if it is missing, repeated or unreadable.
template <typename T, auto Free>
Owned<T, Free> Extension(const X509* certificate, int nid) {
  return Owned<T, Free>(static_cast<T*>(X509_get_ext_d2i(certificate, nid, nullptr, nullptr)));
}

// By its issuer and its serial number.
bool IsRevoked(X509* certificate, const Crl& crl);
// The last field of that kind in the name, such as NID_commonName; empty if there is none.
std::string NameField(const X509_NAME* name, int nid);
// The quoted common name, for messages.
std::string Describe(const X509* certificate);
// "2027-01-31 12:00 UTC"
std::string Describe(const ASN1_TIME* time);
// OpenSSL's reason for its last failure on this thread, which it then forgets.
std::string TakeOpenSslReason();
}  // namespace holdfast::tls
