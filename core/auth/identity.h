#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/key_range.h"
#include "core/auth/key_set.h"
#include "core/base/bytes.h"
#include "core/base/result.h"

// What a caller may do. Members and proxies judge requests by the same code: an Identity holds no
// secret, so a member can send it to a proxy.
namespace holdfast {
enum class Right : std::uint8_t { kRead, kWrite };

// Zero means no limit.
struct Quotas {
  std::int64_t max_bytes = 0;
  std::int64_t max_keys = 0;
  std::int64_t max_watches = 0;
  std::int64_t max_leases = 0;
  std::int64_t rate = 0;

  bool operator==(const Quotas&) const = default;
};

void AppendQuotas(std::string& out, const Quotas& quotas);
Quotas ReadQuotas(ByteReader& reader);

struct Identity {
  std::string user;   // Empty while auth is off.
  bool root = false;  // May do anything. So may everybody while auth is off.
  std::vector<std::string> roles;
  KeySet readable;
  KeySet writable;
  std::string prefix;  // A tenant's first prefix; empty for other users.
  bool jailed = false;
  Quotas quotas;
  // It showed a read-only token, so it may change nothing, even if it is root.
  bool read_only = false;

  bool operator==(const Identity&) const = default;
  [[nodiscard]] bool tenant() const { return !prefix.empty(); }
  // What is put before each key that the caller names, and cut from each key that it is shown.
  [[nodiscard]] std::string_view jail() const { return jailed ? prefix : std::string_view(); }

  // These take keys as they are stored. A denial names the user, the key and the missing right.
  Status Check(Right right, std::string_view key) const;
  Status Check(Right right, const KeyRange& range) const;
  // errors::kPermissionDenied if it showed a read-only token.
  Status CheckNotReadOnly() const;
  // The keys that the caller means by `range`, as they are stored.
  [[nodiscard]] KeyRange Locate(const KeyRange& range) const;
  // errors::kOverQuota if it may not add a watch to the `open` ones that it has on this node.
  Status CheckWatchQuota(std::size_t open) const;
};

using IdentityPtr = std::shared_ptr<const Identity>;

// For the feed. The format has a version.
std::string EncodeIdentity(const Identity& identity);
// Null if it is malformed, or from a later release.
IdentityPtr DecodeIdentity(std::string_view encoded);

// `key "a"`, `keys from "a" to "b"` and so on, safe for a log.
std::string DescribeKeys(const KeyRange& range);
}  // namespace holdfast
