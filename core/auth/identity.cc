#include "core/auth/identity.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/base/bytes.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::uint64_t kFormat = 1;

Error Denial(const Identity& who, Right right, KeyRange range) {
  // A jailed tenant does not know its prefix.
  for (std::string* key : {&range.begin, &range.end}) {
    if (key->starts_with(who.jail())) key->erase(0, who.jail().size());
  }
  return errors::kPermissionDenied.Because(
      fmt::format("user {} lacks {} permission on {}", Quoted(who.user),
                  right == Right::kRead ? "read" : "write", DescribeKeys(range)));
}

void AppendSet(std::string& out, const KeySet& set) {
  AppendVarint(out, set.ranges().size());
  for (const KeyRange& range : set.ranges()) {
    AppendSized(out, range.begin);
    AppendSized(out, range.end);
  }
}

KeySet ReadSet(ByteReader& reader) {
  KeySet set;
  for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) {
    set.Add({std::string(reader.Sized()), std::string(reader.Sized())});
  }
  return set;
}
}  // namespace

Status Identity::CheckNotReadOnly() const {
  if (!read_only) return {};
  return errors::kPermissionDenied.Because(
      fmt::format("this token of user {} is read-only", Quoted(user)));
}

Status Identity::Check(Right right, std::string_view key) const {
  if (read_only && right == Right::kWrite) return CheckNotReadOnly();
  if (root || (right == Right::kRead ? readable : writable).Contains(key)) return {};
  return Denial(*this, right, KeyRange::FromWire(key, {}));
}

Status Identity::Check(Right right, const KeyRange& range) const {
  if (read_only && right == Right::kWrite) return CheckNotReadOnly();
  if (root || (right == Right::kRead ? readable : writable).Covers(range)) return {};
  return Denial(*this, right, range);
}

KeyRange Identity::Locate(const KeyRange& range) const {
  if (!jailed) return range;
  // The prefix itself would show as the empty key, which cannot exist.
  return {prefix + range.WireKey(),
          range.end.empty() ? KeyRange::WithPrefix(prefix).end : prefix + range.end};
}

Status Identity::CheckWatchQuota(std::size_t open) const {
  if (quotas.max_watches == 0 || static_cast<std::int64_t>(open) < quotas.max_watches) return {};
  return errors::kOverQuota.Because(
      fmt::format("tenant {} may have {} watches", Quoted(user), quotas.max_watches));
}

std::string EncodeIdentity(const Identity& identity) {
  std::string out;
  AppendVarint(out, kFormat);
  AppendSized(out, identity.user);
  AppendVarint(out, identity.root ? 1 : 0);
  AppendVarint(out, identity.roles.size());
  for (const std::string& role : identity.roles) AppendSized(out, role);
  AppendSet(out, identity.readable);
  AppendSet(out, identity.writable);
  AppendSized(out, identity.prefix);
  AppendVarint(out, identity.jailed ? 1 : 0);
  AppendQuotas(out, identity.quotas);
  // A proxy that does not read this still cannot write: members judge every write.
  if (identity.read_only) AppendVarint(out, 1);
  return out;
}

IdentityPtr DecodeIdentity(std::string_view encoded) {
  ByteReader reader(encoded);
  if (reader.Varint() != kFormat) return nullptr;
  auto identity = std::make_shared<Identity>();
  identity->user = reader.Sized();
  identity->root = reader.Varint() != 0;
  for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) {
    identity->roles.emplace_back(reader.Sized());
  }
  identity->readable = ReadSet(reader);
  identity->writable = ReadSet(reader);
  identity->prefix = reader.Sized();
  identity->jailed = reader.Varint() != 0;
  identity->quotas = ReadQuotas(reader);
  identity->read_only = !reader.empty() && reader.Varint() != 0;
  return reader.ok() ? identity : nullptr;
}

void AppendQuotas(std::string& out, const Quotas& quotas) {
  for (const std::int64_t limit :
       {quotas.max_bytes, quotas.max_keys, quotas.max_watches, quotas.max_leases, quotas.rate}) {
    AppendVarint(out, static_cast<std::uint64_t>(limit));
  }
}

Quotas ReadQuotas(ByteReader& reader) {
  const auto next = [&] { return static_cast<std::int64_t>(reader.Varint()); };
  return {next(), next(), next(), next(), next()};
}

std::string DescribeKeys(const KeyRange& range) {
  if (range.single()) return "key " + Quoted(range.begin);
  if (range.end.empty() && range.WireKey() == std::string_view("\0", 1)) return "all keys";
  if (range == KeyRange::WithPrefix(range.begin)) return "prefix " + Quoted(range.begin);
  if (range.end.empty()) return fmt::format("keys from {} on", Quoted(range.begin));
  return fmt::format("keys from {} to {}", Quoted(range.begin), Quoted(range.end));
}
}  // namespace holdfast
