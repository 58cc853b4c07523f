#pragma once
#include <sys/types.h>

#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tls/authority.h"
#include "tls/pem.h"

// Makes keys and certificates. Private to this module.
namespace holdfast::tls {
constexpr mode_t kPrivate = 0600;
constexpr mode_t kPublic = 0644;

struct Draft {
  std::string name;
  std::string_view unit;
  std::vector<std::string> hosts;
  const char* extended_usage;  // Null for an authority.
  Duration lifetime;
  std::optional<std::time_t> now{};  // If not by this host's clock.
};

Status CheckName(const std::string& name);
Status CheckHost(const std::string& host);
Draft DraftFor(std::string name, Role role, std::vector<std::string> hosts, Duration lifetime);
Draft DraftOfAuthority(Duration lifetime);

Key NewKey();
// Self-signed when `issuer` is null.
Result<Certificate> Sign(const Draft& draft, const Key& key, const Identity* issuer);

// These are for a certificate from Sign.
std::optional<Role> RoleOf(const X509* certificate);
Duration LifetimeOf(const X509* certificate);

bool Exists(const std::string& path);

// Empty if the file does not exist.
template <typename T>
Result<std::vector<T>> ReadList(const std::string& path,
                                Result<std::vector<T>> (*parse)(std::string_view,
                                                                const std::string&)) {
  if (!Exists(path)) return std::vector<T>();
  HOLDFAST_ASSIGN(const auto text, ReadFile(path));
  return parse(text, path);
}
}  // namespace holdfast::tls
