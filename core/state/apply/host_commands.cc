#include "core/state/apply/host_commands.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/base/enrolment/signer.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "core/state/hosts/enrolment_rules.h"

namespace holdfast {
namespace {
// For how long after its end a host or a token is remembered.
constexpr std::chrono::seconds kHostMemory = 30 * 24h;
constexpr std::chrono::seconds kEnrolTokenMemory = 24h;
constexpr std::chrono::seconds kDefaultEnrolTokenTtl = 24h;
constexpr std::int64_t kLongestHostTime = 3650 * (24h / 1s);
constexpr std::int64_t kShortestCertificate = 3;
// Each command that adds a row removes up to this many that have lapsed.
constexpr std::size_t kLapsedSlice = 8;

template <typename Request>
Status ParseHostChange(const ApplyContext& context, Request& request,
                       holdfastpb::HostChangeExtra& extra) {
  HOLDFAST_TRY(ParseMessage(context.command.request, request));
  return ParseMessage(context.command.extra, extra);
}

// Both clocks must agree, as a wall clock may jump. The replicated one also stands still while the
// cluster is down, when nobody can renew.
void ForgetLapsedHosts(HostTable& table, ClusterTime clock, std::int64_t now) {
  for (const std::string& name : table.DueHosts(clock, kLapsedSlice)) {
    const auto host = table.FindHost(name);
    if (host && now >= host->host().expires_at()) table.EraseHost(name);
  }
}

Status CheckEnrolTokenRequest(const holdfastpb::EnrolTokenCreateRequest& request) {
  const std::string& role = request.role();
  if (role != kMemberRole && role != kProxyRole && role != kClientRole)
    return errors::kBadArgument.Because("the role must be member, proxy or client");
  if (role == kClientRole && (request.name().empty() || !request.hosts().empty())) {
    return errors::kBadArgument.Because(
        "a client's certificate is a user's, so its token needs a name, and takes no host");
  }
  if (!IsUtf8(request.name()) ||
      !std::ranges::all_of(request.hosts(), [](const std::string& host) { return IsUtf8(host); }))
    return errors::kBadArgument.Because("a name or a host is not UTF-8");
  if (request.max_uses() < 0) return errors::kBadArgument.Because("the uses cannot be negative");
  if (request.ttl() < 0 || request.ttl() > kLongestHostTime)
    return errors::kBadArgument.Because("a token lasts for at most 3650 days");
  if (request.valid_for() != 0 &&
      (request.valid_for() < kShortestCertificate || request.valid_for() > kLongestHostTime))
    return errors::kBadArgument.Because("a certificate lasts from 3 seconds to 3650 days");
  return {};
}

Status AnswerWithEnrolToken(ApplyContext& context, const holdfastpb::StoredEnrolToken& stored) {
  context.store.hosts.Put(stored);
  holdfastpb::EnrolTokenResponse response;
  *response.mutable_info() = stored.token();
  context.body = response.SerializeAsString();
  return {};
}

bool ListsAuthority(const holdfastpb::StoredAuthorities& all, const std::string& fingerprint) {
  return std::ranges::any_of(all.list(),
                             [&](const auto& one) { return one.fingerprint() == fingerprint; });
}

// What was granted under other CAs means nothing now. Revocations stay.
void ForgetEnrolments(HostTable& table) {
  for (const HostTable::Row& row : table.AllRows()) {
    const holdfastpb::HostRow decoded = HostTable::Decode(row);
    if (decoded.has_token()) table.EraseToken(decoded.token().token().id());
    if (decoded.has_host() && !decoded.host().host().revoked())
      table.EraseHost(decoded.host().host().name());
  }
}
}  // namespace

Status ApplyEnrol(ApplyContext& context) {
  holdfastpb::EnrolCommand command;
  HOLDFAST_TRY(ParseMessage(context.command.request, command));
  if (command.now() < 0 || command.now() > INT64_MAX / 2 || command.certified().valid_for() < 0 ||
      command.certified().valid_for() > kLongestHostTime)
    return errors::kMalformed;
  HostTable& table = context.store.hosts;
  HOLDFAST_ASSIGN(auto grant, DecideEnrolment(table, context.store.access.tables(), command));
  const ClusterTime forget_at =
      context.entry.clock + grant.host.host().valid_for() * 1s + kHostMemory;
  grant.host.set_forget_at(
      std::max<std::int64_t>(grant.host.forget_at(), forget_at.time_since_epoch().count()));
  table.Put(grant.host);
  if (grant.token) table.Put(*grant.token);
  ForgetLapsedHosts(table, context.entry.clock, command.now());
  context.body = grant.host.host().SerializeAsString();
  return {};
}

Status ApplyHostRevoke(ApplyContext& context) {
  holdfastpb::HostRevokeRequest request;
  holdfastpb::HostChangeExtra extra;
  HOLDFAST_TRY(ParseHostChange(context, request, extra));
  const std::string& name = request.name();
  if (name.empty() || name.size() > 256 || !IsUtf8(name))
    return errors::kBadArgument.Because("a certificate's name is 1 to 256 bytes of UTF-8");
  HostTable& table = context.store.hosts;
  const std::optional<holdfastpb::StoredHost> old = table.FindHost(name);
  holdfastpb::StoredHost stored = old.value_or(holdfastpb::StoredHost());
  holdfastpb::Host& host = *stored.mutable_host();
  if (request.undo() && !host.revoked())
    return Error(Code::kNotFound, "holdfast: " + Quoted(name) + " is not revoked");
  if (!host.revoked() && !stored.replaced() &&
      table.refused_names() >= HostTable::kMaxRefusedNames) {
    return Error(Code::kResourceExhausted, "holdfast: too many names are revoked",
                 "undo the revocations of those whose certificates have ended");
  }
  host.set_name(name);
  host.set_revoked(!request.undo());
  if (!old) stored.set_permanent(true);
  request.undo() && host.key().empty() ? table.EraseHost(name) : table.Put(stored);

  holdfastpb::HostRevokeResponse response;
  *response.mutable_host() = host;
  const auto token = table.FindToken(host.token_id());
  response.set_token_usable(token && CheckUsable(token->token(), extra.now()).ok());
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyEnrolTokenCreate(ApplyContext& context) {
  holdfastpb::EnrolTokenCreateRequest request;
  holdfastpb::HostChangeExtra extra;
  HOLDFAST_TRY(ParseHostChange(context, request, extra));
  HOLDFAST_TRY(CheckEnrolTokenRequest(request));
  if (extra.now() < 0 || extra.now() > INT64_MAX / 2) return errors::kMalformed;
  HostTable& table = context.store.hosts;
  const bool full = table.tokens().size() >= HostTable::kMaxTokens;
  const std::int64_t lapsed = extra.now() - (full ? 0 : kEnrolTokenMemory.count());
  for (const std::string& id : table.ExpiredTokens(lapsed, kLapsedSlice)) table.EraseToken(id);
  if (table.tokens().size() >= HostTable::kMaxTokens) {
    return Error(Code::kResourceExhausted, "holdfast: too many enrolment tokens",
                 "revoke those that are not needed");
  }
  holdfastpb::StoredEnrolToken stored;
  stored.set_hash(extra.token_hash());
  holdfastpb::EnrolToken& token = *stored.mutable_token();
  token.set_id(extra.token_id());
  token.set_role(request.role());
  token.set_name(request.name());
  token.set_expires_at(extra.now() +
                       (request.ttl() != 0 ? request.ttl() : kDefaultEnrolTokenTtl.count()));
  token.set_max_uses(request.max_uses());
  token.set_valid_for(request.valid_for() != 0 ? request.valid_for()
                                               : DefaultCertificateLifetime(request.role()) / 1s);
  *token.mutable_hosts() = request.hosts();
  return AnswerWithEnrolToken(context, stored);
}

Status ApplyEnrolTokenRevoke(ApplyContext& context) {
  holdfastpb::EnrolTokenRevokeRequest request;
  holdfastpb::HostChangeExtra extra;
  HOLDFAST_TRY(ParseHostChange(context, request, extra));
  auto stored = context.store.hosts.FindToken(request.id());
  if (!stored) return errors::kTokenNotFound.Because("`holdfast enrol-token list` shows the ids");
  holdfastpb::EnrolToken& token = *stored->mutable_token();
  token.set_revoked(true);
  token.set_expires_at(std::min(token.expires_at(), extra.now()));
  return AnswerWithEnrolToken(context, *stored);
}

Status ApplyAuthorityReplace(ApplyContext& context) {
  holdfastpb::AuthorityReplaceRequest request;
  holdfastpb::HostChangeExtra extra;
  HOLDFAST_TRY(ParseHostChange(context, request, extra));
  holdfastpb::StoredAuthorities all = context.store.hosts.authorities();
  auto& list = *all.mutable_list();
  const std::string& fingerprint = extra.authority().fingerprint();
  if (list.empty() || (request.finish() && list.rbegin()->fingerprint() != fingerprint))
    return Error(Code::kAborted, "holdfast: the CAs changed meanwhile");
  if (request.finish()) {
    list.DeleteSubrange(0, list.size() - 1);
  } else if (!ListsAuthority(all, fingerprint)) {
    if (list.size() >= HostTable::kMaxAuthorities) {
      return Error(Code::kFailedPrecondition, "holdfast: too many CAs are trusted",
                   "finish the replacement that is under way");
    }
    *list.Add() = extra.authority();
  }
  context.store.hosts.Put(all);
  holdfastpb::AuthorityReplaceResponse response;
  for (const auto& authority : list) response.add_authorities(authority.fingerprint());
  context.body = response.SerializeAsString();
  return {};
}

// A new cluster takes its CAs from a member's files, and never from the backup that it began with:
// they may have been replaced since, or be another site's.
Status ApplyRecordAuthorities(ApplyContext& context) {
  holdfastpb::StoredAuthorities own;
  HOLDFAST_TRY(ParseMessage(context.command.request, own));
  HostTable& table = context.store.hosts;
  const holdfastpb::StoredAuthorities old = table.authorities();
  if (old.cluster_id() == own.cluster_id()) return {};
  if (std::ranges::none_of(own.list(),
                           [&](const auto& one) { return ListsAuthority(old, one.fingerprint()); }))
    ForgetEnrolments(table);
  table.Put(own);
  return {};
}
}  // namespace holdfast
