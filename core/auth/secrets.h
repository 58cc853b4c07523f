#pragma once
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/instant.h"
#include "core/base/result.h"

// Passwords and the two kinds of token. Randomness comes in as an argument.
namespace holdfast {
// Compares in a time that does not depend on where they differ.
bool SameSecret(std::string_view left, std::string_view right);
std::string Sha256(std::string_view bytes);
std::string Hmac(std::string_view key, std::string_view bytes);

constexpr std::size_t kSaltBytes = 16;
constexpr std::size_t kSigningKeyBytes = 32;
constexpr std::size_t kLoginNonceBytes = 8;

// bcrypt would silently ignore what follows a zero byte, or the 72nd.
Status CheckPasswordForm(std::string_view password);
bool IsPasswordHash(std::string_view hash);
// These two are slow on purpose, so never call them on the member's thread.
std::string HashPassword(const std::string& password, int cost, std::string_view salt);
bool VerifyPassword(const std::string& password, const std::string& hash);

// What a token from Authenticate says. It is signed, so the cluster need not store it.
struct Login {
  std::string user;
  std::uint64_t serial = 0;  // Of the password that was shown.
  ClusterTime expires;       // Unless it has been extended.
  Duration idle_ttl{};       // For how long each use extends it. With zero, none does.
  std::uint64_t id = 0;      // Taken from the signature, so only VerifyLogin sets it.
};
// `nonce` tells apart the logins that a user begins at the same time, as each can be ended alone.
std::string SignLogin(std::string_view signing_key, const Login& login,
                      std::string_view nonce = {});
// Empty unless that key signed it.
std::optional<Login> VerifyLogin(std::string_view signing_key, std::string_view token);

// What the cluster keeps of a long-lived token.
struct TokenPrint {
  std::uint64_t id = 0;
  std::string hash;
};
constexpr std::size_t kTokenRandomBytes = 32;
std::string MakeToken(std::string_view random);
// Empty if the text is not a long-lived token.
std::optional<TokenPrint> PrintOf(std::string_view token);
// As it appears in the token, and in lists.
std::string TokenIdText(std::uint64_t id);
}  // namespace holdfast
