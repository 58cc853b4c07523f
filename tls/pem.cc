#include "tls/pem.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <array>
#include <ctime>

#include "core/base/logger.h"

namespace holdfast::tls {
namespace {
using Bio = Owned<BIO, BIO_free>;

Error BadFile(const std::string& path, std::string_view why) {
  ERR_clear_error();
  return {Code::kInvalidArgument, fmt::format("{} {}", Quoted(path), why)};
}

Bio Reader(std::string_view text) {
  return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Keeps OpenSSL from asking on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

// OpenSSL skips what it takes for comments, which includes a marker that is cut short.
bool EndsInsideBlock(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  const std::string_view last_line = text.substr(text.rfind('\n') + 1);
  return last_line.starts_with('-') &&
         !(last_line.starts_with("-----END ") && last_line.ends_with("-----"));
}

template <typename T>
Result<std::vector<std::shared_ptr<T>>> ParseAll(std::string_view text, const std::string& path,
                                                 std::string_view kind,
                                                 T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                                 void (*free)(T*)) {
  ERR_clear_error();
  const Bio reader = Reader(text);
  std::vector<std::shared_ptr<T>> items;
  while (T* item = read(reader.get(), nullptr, NoPassword, nullptr)) items.emplace_back(item, free);
  const bool clean_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (text.empty()) return BadFile(path, "is empty");
  if (!clean_end || EndsInsideBlock(text)) return BadFile(path, "is damaged or half written");
  if (items.empty()) return BadFile(path, fmt::format("holds no {} in PEM form", kind));
  return items;
}

template <typename Write>
std::string Written(Write write) {
  const Bio writer(BIO_new(BIO_s_mem()));
  write(writer.get());
  char* data = nullptr;
  const long size = BIO_get_mem_data(writer.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}
}  // namespace

Result<std::vector<Certificate>> ParseCertificates(std::string_view text, const std::string& path) {
  return ParseAll(text, path, "certificate", PEM_read_bio_X509, X509_free);
}

Result<std::vector<Crl>> ParseCrls(std::string_view text, const std::string& path) {
  if (X509_CRL* der = d2i_X509_CRL_bio(Reader(text).get(), nullptr)) {
    return std::vector<Crl>{Crl(der, X509_CRL_free)};
  }
  return ParseAll(text, path, "revocation list", PEM_read_bio_X509_CRL, X509_CRL_free);
}

// OpenSSL's decoder may read ahead, so it is given one key at a time.
Result<std::vector<Key>> ParseKeys(std::string_view text, const std::string& path) {
  constexpr std::string_view kBegin = "-----BEGIN ";
  std::vector<Key> keys;
  for (std::size_t at = text.find(kBegin); at != std::string_view::npos;) {
    const std::size_t next = text.find(kBegin, at + 1);
    const Key key(PEM_read_bio_PrivateKey(Reader(text.substr(at, next - at)).get(), nullptr,
                                          NoPassword, nullptr),
                  EVP_PKEY_free);
    if (key == nullptr) return BadFile(path, "holds something that is not a whole private key");
    keys.push_back(key);
    at = next;
  }
  if (keys.empty()) return BadFile(path, "holds no private key in PEM form");
  return keys;
}

Result<Identity> ParseIdentity(std::string_view certificate, const std::string& certificate_path,
                               std::string_view key, const std::string& key_path) {
  HOLDFAST_ASSIGN(auto chain, ParseCertificates(certificate, certificate_path));
  const Key parsed(PEM_read_bio_PrivateKey(Reader(key).get(), nullptr, NoPassword, nullptr),
                   EVP_PKEY_free);
  if (parsed == nullptr) {
    return BadFile(key_path, key.find("ENCRYPTED") == std::string_view::npos
                                 ? "holds no whole private key in PEM form"
                                 : "is protected by a password; decrypt it with `openssl pkey`");
  }
  if (X509_check_private_key(chain.front().get(), parsed.get()) != 1) {
    return BadFile(key_path, "is not the key of " + Quoted(certificate_path));
  }
  return Identity{std::move(chain), parsed};
}

Result<Identity> ReadIdentity(const std::string& certificate_path, const std::string& key_path) {
  HOLDFAST_ASSIGN(const auto certificate, ReadFile(certificate_path));
  HOLDFAST_ASSIGN(const auto key, ReadFile(key_path));
  return ParseIdentity(certificate, certificate_path, key, key_path);
}

std::string ToPem(const std::vector<Certificate>& certificates) {
  return Written([&](BIO* out) {
    for (const Certificate& certificate : certificates) PEM_write_bio_X509(out, certificate.get());
  });
}

std::string ToPem(const Key& key) {
  return Written([&](BIO* out) {
    PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string ToPem(const Crl& crl) {
  return Written([&](BIO* out) { PEM_write_bio_X509_CRL(out, crl.get()); });
}

Chain ToChain(const STACK_OF(X509) * list) {
  Chain chain;
  for (int i = 0; i < sk_X509_num(list); ++i) {
    X509_up_ref(sk_X509_value(list, i));
    chain.emplace_back(sk_X509_value(list, i), X509_free);
  }
  return chain;
}

std::string BytesOf(const ASN1_STRING* string) {
  const unsigned char* bytes = ASN1_STRING_get0_data(string);
  return {bytes, bytes + ASN1_STRING_length(string)};
}

std::int64_t SecondsOf(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0;
}

std::string FingerprintOf(const X509* certificate) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  HOLDFAST_CHECK(X509_pubkey_digest(certificate, EVP_sha256(), digest.data(), nullptr) == 1);
  return absl::BytesToHexString(std::string(digest.begin(), digest.begin() + 20));
}

bool HasExtension(const X509* certificate, int nid) {
  return X509_get_ext_by_NID(certificate, nid, -1) >= 0;
}

bool IsCritical(const X509* certificate, int nid) {
  const int at = X509_get_ext_by_NID(certificate, nid, -1);
  return at >= 0 && X509_EXTENSION_get_critical(X509_get_ext(certificate, at)) == 1;
}

bool IsRevoked(X509* certificate, const Crl& crl) {
  X509_REVOKED* entry = nullptr;
  return X509_CRL_get0_by_cert(crl.get(), &entry, certificate) == 1;
}

std::string NameField(const X509_NAME* name, int nid) {
  std::string field;
  for (int at = -1; (at = X509_NAME_get_index_by_NID(name, nid, at)) >= 0;) {
    unsigned char* text = nullptr;
    const int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, at)));
    field = size > 0 ? std::string(text, text + size) : "";
    OPENSSL_free(text);
  }
  return field;
}

std::string Describe(const X509* certificate) {
  return Quoted(NameField(X509_get_subject_name(certificate), NID_commonName));
}

std::string Describe(const ASN1_TIME* time) {
  std::tm parts{};
  if (ASN1_TIME_to_tm(time, &parts) != 1) return "an unreadable date";
  return fmt::format("{}-{:02}-{:02} {:02}:{:02} UTC", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min);
}

std::string TakeOpenSslReason() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "OpenSSL gave no reason" : reason;
}
}  // namespace holdfast::tls
