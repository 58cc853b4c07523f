#include "core/server/handlers/viewer.h"

#include <set>

#include "core/base/feature_level.h"
#include "core/state/store/tenant_quota.h"

namespace holdfast {
namespace {
// The part of `range` that the caller can name, as it names it.
std::optional<KeyRange> AsNamedBy(const Identity& who, const KeyRange& range) {
  const KeyRange jail = KeyRange::WithPrefix(who.jail());
  if (!range.Overlaps(jail)) return std::nullopt;
  const auto inside = [&](const std::string& key) {
    return key.starts_with(who.jail()) ? key.substr(who.jail().size()) : std::string();
  };
  return KeyRange{inside(range.begin), inside(range.end)};
}

// It lists the grants themselves, since a KeySet joins prefixes that touch into a range.
std::set<KeyRange> GrantedRanges(const AccessTables& tables, const Identity& who, Right right) {
  if (who.read_only && right == Right::kWrite) return {};
  if (who.root) return {KeyRange()};
  std::set<KeyRange> ranges;
  for (const std::string& name : who.roles) {
    const Role* role = FindIn(tables.roles, name);
    if (role == nullptr) continue;
    for (const auto& [keys, type] : *role) {
      KeyRange range = KeyRange::FromWire(keys.first, keys.second);
      if (range.end.empty() && range.begin == KeyRange().WireKey()) range = {};
      if (const auto named = AsNamedBy(who, range); named && Allows(type, right)) {
        ranges.insert(*named);
      }
    }
  }
  return ranges;
}

void DescribeRange(const KeyRange& range, holdfastpb::Viewer::Keys& out) {
  out.set_key(range.begin);
  out.set_prefix(range == KeyRange::WithPrefix(range.begin));
  if (!out.prefix() && !range.single()) out.set_range_end(range.WireEnd());
}
}  // namespace

holdfastpb::Viewer DescribeViewer(const LocalMember& member, const Principal& principal,
                                  const Identity& who) {
  const AccessTables& tables = member.store.access.tables();
  holdfastpb::Viewer viewer;
  viewer.set_user(who.user);
  viewer.set_root(who.root);
  viewer.set_tenant(who.tenant());
  if (!who.jailed) viewer.set_prefix(who.prefix);
  viewer.set_jail(who.jailed);
  for (const KeyRange& range : GrantedRanges(tables, who, Right::kRead)) {
    DescribeRange(range, *viewer.add_readable());
  }
  for (const KeyRange& range : GrantedRanges(tables, who, Right::kWrite)) {
    DescribeRange(range, *viewer.add_writable());
  }
  viewer.set_read_only(who.read_only);

  const auto note_if_full = [&](const char* resource, std::int64_t used, std::int64_t limit) {
    if (limit > 0 && used >= limit) viewer.add_full_quotas(resource);
  };
  const Totals used = UsageOf(member.store, who);
  note_if_full("bytes", used.bytes, who.quotas.max_bytes);
  note_if_full("keys", used.keys, who.quotas.max_keys);
  note_if_full("leases", member.store.leases.OwnedBy(who.user), who.quotas.max_leases);

  const bool has_token = tables.enabled && principal.proof == Proof::kToken;
  if (has_token) viewer.set_token_id(TokenIdText(principal.serial));
  const bool own = who.tenant() && has_token && member.status().feature_level >= kTenantApplyLevel;
  viewer.set_may_issue_tokens(!who.read_only && (who.root || own));
  return viewer;
}
}  // namespace holdfast
