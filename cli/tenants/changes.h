#pragma once
#include <string>

#include "core/api/tenant.pb.h"
#include "core/base/logger.h"

// Grants, and changes to tenants, as people read them.
namespace holdfast::cli {
// For a KeyGrant or a HeldGrant: `read prefix "a/"`, and so on.
template <typename Grant>
std::string GrantText(const Grant& grant) {
  const std::string key = Quoted(grant.key());
  std::string keys = "key " + key;
  if (grant.prefix()) keys = grant.key().empty() ? "all keys" : "prefix " + key;
  if (!grant.range_end().empty()) {
    const bool open = grant.range_end() == std::string(1, '\0');
    keys = "keys from " + key + (open ? " on" : " to " + Quoted(grant.range_end()));
  }
  return grant.permission() + " " + keys;
}

// Each tenant that changes, with a line for what goes and for what comes, and then the counts.
std::string ChangesText(const holdfastpb::TenantApplyResponse& report, bool dry_run);
}  // namespace holdfast::cli
