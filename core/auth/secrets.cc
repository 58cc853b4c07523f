#include "core/auth/secrets.h"

#include <absl/strings/escaping.h>
#include <crypt.h>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "core/api/errors.h"
#include "core/base/bytes.h"

namespace holdfast {
namespace {
// The digit is the version of the format.
constexpr std::string_view kLoginPrefix = "hfl1_";
constexpr std::string_view kTokenPrefix = "hft1_";
constexpr std::size_t kIdDigits = 16;
constexpr std::size_t kMaxPasswordBytes = 72;
constexpr std::size_t kBcryptHashBytes = 60;

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// Empty if `setting` is not one that libcrypt knows.
std::string Crypt(const std::string& password, const char* setting) {
  const auto scratch = std::make_unique<crypt_data>();
  const char* hash = crypt_rn(password.c_str(), setting, scratch.get(), sizeof(crypt_data));
  return hash != nullptr ? hash : "";
}
}  // namespace

bool SameSecret(std::string_view left, std::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

std::string Sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  HOLDFAST_CHECK(SHA256(Unsigned(bytes), bytes.size(), sum.data()) != nullptr);
  return {sum.begin(), sum.end()};
}

std::string Hmac(std::string_view key, std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  HOLDFAST_CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Unsigned(bytes),
                      bytes.size(), sum.data(), nullptr) != nullptr);
  return {sum.begin(), sum.end()};
}

Status CheckPasswordForm(std::string_view password) {
  if (password.size() <= kMaxPasswordBytes && password.find('\0') == std::string_view::npos) {
    return {};
  }
  return errors::kBadArgument.Because("a password has at most 72 bytes, and no zero byte");
}

bool IsPasswordHash(std::string_view hash) {
  return hash.size() == kBcryptHashBytes && hash.starts_with("$2");
}

std::string HashPassword(const std::string& password, int cost, std::string_view salt) {
  std::array<char, CRYPT_GENSALT_OUTPUT_SIZE> setting{};
  HOLDFAST_CHECK(crypt_gensalt_rn("$2b$", static_cast<unsigned long>(std::clamp(cost, 4, 31)),
                                  salt.data(), static_cast<int>(salt.size()), setting.data(),
                                  static_cast<int>(setting.size())) != nullptr);
  return Crypt(password, setting.data());
}

bool VerifyPassword(const std::string& password, const std::string& hash) {
  // Go writes "$2a$", and older releases of etcd took a longer password and hashed its start.
  const std::string counted =
      hash.starts_with("$2a$") ? password.substr(0, kMaxPasswordBytes) : password;
  // The form is checked last, so that the time tells nothing about the hash.
  return IsPasswordHash(hash) &&
         SameSecret(Crypt(password.substr(0, kMaxPasswordBytes), hash.c_str()), hash) &&
         CheckPasswordForm(counted).ok();
}

std::string SignLogin(std::string_view signing_key, const Login& login, std::string_view nonce) {
  std::string claims;
  AppendSized(claims, login.user);
  AppendVarint(claims, login.serial);
  AppendVarint(claims, static_cast<std::uint64_t>(login.expires.time_since_epoch().count()));
  AppendVarint(claims, static_cast<std::uint64_t>(login.idle_ttl.count()));
  claims += nonce;
  return std::string(kLoginPrefix) + absl::WebSafeBase64Escape(Hmac(signing_key, claims) + claims);
}

std::optional<Login> VerifyLogin(std::string_view signing_key, std::string_view token) {
  if (!token.starts_with(kLoginPrefix)) return std::nullopt;
  token.remove_prefix(kLoginPrefix.size());
  std::string bytes;
  if (!absl::WebSafeBase64Unescape({token.data(), token.size()}, &bytes)) return std::nullopt;
  ByteReader reader(bytes);
  const std::string_view signature = reader.Take(SHA256_DIGEST_LENGTH);
  if (!reader.ok() || !SameSecret(signature, Hmac(signing_key, reader.rest()))) return std::nullopt;
  return Login{std::string(reader.Sized()), reader.Varint(), ClusterTime(Duration(reader.Varint())),
               Duration(reader.empty() ? 0 : reader.Varint()),
               ByteReader(signature).Fixed<std::uint64_t>()};
}

std::string MakeToken(std::string_view random) {
  ByteReader reader(random);
  const std::string id = TokenIdText(reader.Fixed<std::uint64_t>());
  return fmt::format("{}{}_{}", kTokenPrefix, id,
                     absl::BytesToHexString(std::string(reader.rest())));
}

std::optional<TokenPrint> PrintOf(std::string_view token) {
  if (!token.starts_with(kTokenPrefix)) return std::nullopt;
  const std::string_view digits = token.substr(kTokenPrefix.size(), kIdDigits);
  TokenPrint print;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), print.id, 16).ec !=
      std::errc()) {
    return std::nullopt;
  }
  // The secret is random and long, so a fast hash protects it as well as a slow one would.
  print.hash = Sha256(token);
  return print;
}

std::string TokenIdText(std::uint64_t id) { return fmt::format("{:016x}", id); }
}  // namespace holdfast
