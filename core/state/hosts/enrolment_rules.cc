#include "core/state/hosts/enrolment_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/auth/secrets.h"
#include "core/base/enrolment/signer.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

Error BadToken(const std::string& id, const std::string& fault) {
  return kEnrolmentRefused.Because(
      fmt::format("the token {} {}; make another with `holdfast enrol-token create`", id, fault));
}

// Users and grants go by the name in a certificate, so its holder must not choose such a name.
bool HasRights(const AccessTables& access, const std::string& name) {
  const auto grant = access.proxy_grants.lower_bound({name, ""});
  return name == kRoot || access.users.contains(name) ||
         (grant != access.proxy_grants.end() && grant->first == name);
}

Result<hf::StoredEnrolToken> FindGrantingToken(const HostTable& table, const AccessTables& access,
                                               const hf::EnrolCommand& command) {
  const std::string name = Quoted(command.name());
  const std::string& id = command.token_id();
  if (id.empty()) {
    return kEnrolmentRefused.Because(
        fmt::format("{} is not enrolled with this key; give it an --enrol-token", name));
  }
  const auto stored = table.FindToken(id);
  if (!stored || !SameSecret(stored->hash(), command.token_hash()))
    return BadToken(id, "is unknown to this cluster");
  const hf::EnrolToken& token = stored->token();
  HOLDFAST_TRY(CheckUsable(token, command.now()));
  if (token.role() != command.role())
    return BadToken(id, fmt::format("is for a {}, not for a {}", token.role(), command.role()));
  if (!token.name().empty() && token.name() != command.name())
    return BadToken(id, fmt::format("is for {}, not for {}", Quoted(token.name()), name));
  if (token.name().empty() && HasRights(access, command.name())) {
    return kEnrolmentRefused.Because(fmt::format(
        "{} is the name of a user or has a proxy's grant; choose another --name, or use a token "
        "that was created with this one",
        name));
  }
  return *stored;
}

Error NameRevoked(const std::string& name) {
  return kEnrolmentRefused.Because(fmt::format(
      "{} is revoked; to enrol it again, delete its .key and .crt files and give it a token",
      Quoted(name)));
}

// For a key that the name is not enrolled with.
Result<EnrolmentGrant> Admit(const HostTable& table, const AccessTables& access,
                             const hf::EnrolCommand& command,
                             const std::optional<hf::StoredHost>& old,
                             const std::string& newest_authority) {
  if (old && old->host().revoked() && command.has_certificate()) return NameRevoked(command.name());
  if (!old && table.hosts().size() >= HostTable::kMaxHosts) {
    return kEnrolmentRefused.Because(
        fmt::format("the cluster has {} hosts, which is the limit", HostTable::kMaxHosts));
  }
  EnrolmentGrant grant;
  hf::Host& host = *grant.host.mutable_host();
  // An older CA is being replaced, perhaps because its key was stolen, so it vouches for nobody.
  // Nor does a client's certificate: a user who was given an hour could then renew for ever.
  if (!old && command.role() != kClientRole &&
      command.certified().authority() == newest_authority) {
    host = command.certified();
    grant.host.set_permanent(true);
  } else {
    HOLDFAST_ASSIGN(hf::StoredEnrolToken stored, FindGrantingToken(table, access, command));
    if (old && !old->host().revoked()) {
      return kEnrolmentRefused.Because(fmt::format(
          "the name {} is taken by a host with another key; choose another --name, or if that "
          "host is gone, run `holdfast cert revoke {}`",
          Quoted(command.name()), command.name()));
    }
    hf::EnrolToken& token = *stored.mutable_token();
    token.set_uses(token.uses() + 1);
    host.set_token_id(token.id());
    host.set_valid_for(token.valid_for());
    *host.mutable_hosts() = token.hosts();
    grant.host.set_replaced(old.has_value());
    grant.host.set_permanent(command.role() == kClientRole || (old && old->permanent()));
    grant.token = std::move(stored);
  }
  // The row must outlast the certificates of the key that it replaces.
  if (old) grant.host.set_forget_at(old->forget_at());
  host.set_name(command.name());
  host.set_role(command.role());
  host.set_key(command.key());
  host.set_enrolled_at(command.now());
  return grant;
}
}  // namespace

Status CheckUsable(const hf::EnrolToken& token, std::int64_t now) {
  if (token.revoked()) return BadToken(token.id(), "is revoked");
  if (now >= token.expires_at())
    return BadToken(token.id(), fmt::format("expired {} s ago", now - token.expires_at()));
  if (token.max_uses() != 0 && token.uses() >= token.max_uses())
    return BadToken(token.id(), fmt::format("is spent, after {} uses", token.uses()));
  return {};
}

Result<EnrolmentGrant> DecideEnrolment(const HostTable& table, const AccessTables& access,
                                       const hf::EnrolCommand& command) {
  const hf::StoredAuthorities authorities = table.authorities();
  if (std::ranges::none_of(authorities.list(), [&](const hf::StoredAuthority& authority) {
        return authority.fingerprint() == command.authority();
      })) {
    return errors::kUnhealthy.Because("this member does not hold the key of a trusted CA");
  }
  const std::optional<hf::StoredHost> old = table.FindHost(command.name());
  EnrolmentGrant grant;
  if (old && old->host().key() == command.key()) {
    if (old->host().revoked()) return NameRevoked(command.name());
    if (old->host().role() != command.role()) {
      return kEnrolmentRefused.Because(fmt::format("{} is enrolled as a {}, not as a {}",
                                                   Quoted(command.name()), old->host().role(),
                                                   command.role()));
    }
    grant.host = *old;
  } else {
    HOLDFAST_ASSIGN(grant,
                    Admit(table, access, command, old, authorities.list().rbegin()->fingerprint()));
  }
  hf::Host& host = *grant.host.mutable_host();
  host.set_expires_at(command.now() + host.valid_for());
  host.set_authority(command.authority());
  host.set_address(command.address());
  return grant;
}
}  // namespace holdfast
