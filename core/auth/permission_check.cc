#include "core/auth/permission_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/history/history.pb.h"
#include "core/api/parse.h"
#include "core/api/reports/top.pb.h"
#include "core/api/tenant.pb.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

Error NeedsRoot(const Identity& who, std::string_view action) {
  return errors::kPermissionDenied.Because(
      fmt::format("user {} lacks the root role, which {} needs", Quoted(who.user), action));
}

Status CheckKeys(const Identity& who, Right right, std::string_view key, std::string_view end) {
  if (key.empty()) return errors::kEmptyKey;
  if (end.empty() && !who.jailed) return who.Check(right, key);
  return who.Check(right, who.Locate(KeyRange::FromWire(key, end)));
}

Status CheckPermission(const Identity& who, const pb::RangeRequest& range) {
  return CheckKeys(who, Right::kRead, range.key(), range.range_end());
}

Status CheckPermission(const Identity& who, const pb::PutRequest& put) {
  HOLDFAST_TRY(CheckKeys(who, Right::kWrite, put.key(), {}));
  return put.prev_kv() ? CheckKeys(who, Right::kRead, put.key(), {}) : Status();
}

Status CheckPermission(const Identity& who, const pb::DeleteRangeRequest& erase) {
  HOLDFAST_TRY(CheckKeys(who, Right::kWrite, erase.key(), erase.range_end()));
  return erase.prev_kv() ? CheckKeys(who, Right::kRead, erase.key(), erase.range_end()) : Status();
}

Status CheckPermission(const Identity& who, const pb::TxnRequest& txn) {
  for (const pb::Compare& compare : txn.compare()) {
    HOLDFAST_TRY(CheckKeys(who, Right::kRead, compare.key(), compare.range_end()));
  }
  for (const auto* branch : {&txn.success(), &txn.failure()}) {
    for (const pb::RequestOp& op : *branch) {
      if (op.has_request_range()) HOLDFAST_TRY(CheckPermission(who, op.request_range()));
      if (op.has_request_put()) HOLDFAST_TRY(CheckPermission(who, op.request_put()));
      if (op.has_request_delete_range())
        HOLDFAST_TRY(CheckPermission(who, op.request_delete_range()));
      if (op.has_request_txn()) HOLDFAST_TRY(CheckPermission(who, op.request_txn()));
    }
  }
  return {};
}

Status CheckKeyOrPrefix(const Identity& who, Right right, const std::string& key, bool prefix) {
  return prefix ? who.Check(right, who.Locate(KeyRange::WithPrefix(key)))
                : CheckKeys(who, right, key, {});
}

Status CheckPermission(const Identity& who, const holdfastpb::ListChangesRequest& list) {
  return CheckKeyOrPrefix(who, Right::kRead, list.key(), list.prefix());
}

Status CheckPermission(const Identity& who, const holdfastpb::RevisionAtRequest& at) {
  return CheckKeyOrPrefix(who, Right::kRead, at.key(), at.prefix());
}

// Its answer tells how the keys differ, so it needs the right to read them too.
Status CheckPermission(const Identity& who, const holdfastpb::RewriteRequest& rewrite) {
  HOLDFAST_TRY(CheckKeyOrPrefix(who, Right::kWrite, rewrite.key(), rewrite.prefix()));
  return CheckKeyOrPrefix(who, Right::kRead, rewrite.key(), rewrite.prefix());
}

Status CheckPermission(const Identity& who, const holdfastpb::StageLoadRequest& stage) {
  HOLDFAST_TRY(CheckKeyOrPrefix(who, Right::kWrite, stage.prefix(), /*prefix=*/true));
  return CheckKeyOrPrefix(who, Right::kRead, stage.prefix(), /*prefix=*/true);
}

// A tenant compacts its own prefixes, and nothing else.
Status CheckPermission(const Identity& who, const pb::CompactionRequest& /*compaction*/) {
  if (!who.tenant()) return NeedsRoot(who, "compacting the whole store");
  return who.Check(Right::kWrite, KeyRange::WithPrefix(who.prefix));
}

Status CheckPermission(const Identity& who, const pb::AuthRoleGetRequest& get) {
  if (std::ranges::find(who.roles, get.role()) != who.roles.end()) return {};
  return NeedsRoot(who, "looking at a role that it does not hold");
}

Status CheckIsSelf(const Identity& who, std::string_view user) {
  return user == who.user ? Status() : NeedsRoot(who, "asking about another user");
}
Status CheckPermission(const Identity& who, const pb::AuthUserGetRequest& get) {
  return CheckIsSelf(who, get.name());
}
Status CheckPermission(const Identity& who, const holdfastpb::TenantGetRequest& get) {
  return CheckIsSelf(who, get.name());
}
Status CheckPermission(const Identity& who, const holdfastpb::ExplainRequest& explain) {
  return CheckIsSelf(who, explain.user());
}

// With no user named, a caller is shown only its own use.
Status CheckPermission(const Identity& who, const holdfastpb::TopRequest& top) {
  return top.user().empty() ? Status() : CheckIsSelf(who, top.user());
}

Status CheckOwnsTokens(const Identity& who, std::string_view user) {
  if (who.tenant() && user == who.user) return {};
  return NeedsRoot(who, who.tenant() ? "managing another user's tokens" : "managing tokens");
}
Status CheckPermission(const Identity& who, const holdfastpb::TokenCreateRequest& create) {
  return CheckOwnsTokens(who, create.user());
}
Status CheckPermission(const Identity& who, const holdfastpb::TokenListRequest& list) {
  return CheckOwnsTokens(who, list.user());
}
Status CheckPermission(const Identity& who, const holdfastpb::TokenRevokeRequest& revoke) {
  return CheckOwnsTokens(who, revoke.user());
}

// `etcdctl endpoint health` lists the alarms.
Status CheckPermission(const Identity& who, const pb::AlarmRequest& alarm) {
  return alarm.action() == pb::AlarmRequest::GET ? Status() : NeedsRoot(who, "changing an alarm");
}

template <typename Request>
Status ParseAndCheck(const Identity& who, std::string_view bytes) {
  Request request;
  HOLDFAST_TRY(ParseMessage(bytes, request));
  return CheckPermission(who, request);
}

// For Permission::kPerRequest. A method that has no rule here needs root.
Status CheckRequest(const Identity& who, Method method, std::string_view request) {
  using enum Method;
  switch (method) {
    case kRange:
    case kRangeStream:
      return ParseAndCheck<pb::RangeRequest>(who, request);
    case kPut:
      return ParseAndCheck<pb::PutRequest>(who, request);
    case kDeleteRange:
      return ParseAndCheck<pb::DeleteRangeRequest>(who, request);
    case kTxn:
      return ParseAndCheck<pb::TxnRequest>(who, request);
    case kCompact:
      return ParseAndCheck<pb::CompactionRequest>(who, request);
    case kListChanges:
      return ParseAndCheck<holdfastpb::ListChangesRequest>(who, request);
    case kRevisionAt:
      return ParseAndCheck<holdfastpb::RevisionAtRequest>(who, request);
    case kPlanRevert:
    case kRevert:
    case kLoad:
      return ParseAndCheck<holdfastpb::RewriteRequest>(who, request);
    case kStageLoad:
      return ParseAndCheck<holdfastpb::StageLoadRequest>(who, request);
    case kAlarm:
      return ParseAndCheck<pb::AlarmRequest>(who, request);
    case kTop:
      return ParseAndCheck<holdfastpb::TopRequest>(who, request);
    case kUserGet:
      return ParseAndCheck<pb::AuthUserGetRequest>(who, request);
    case kRoleGet:
      return ParseAndCheck<pb::AuthRoleGetRequest>(who, request);
    case kTenantGet:
    case kTenantExport:
      return ParseAndCheck<holdfastpb::TenantGetRequest>(who, request);
    case kTokenCreate:
    case kTokenIssue:
      return ParseAndCheck<holdfastpb::TokenCreateRequest>(who, request);
    case kTokenList:
      return ParseAndCheck<holdfastpb::TokenListRequest>(who, request);
    case kTokenRevoke:
      return ParseAndCheck<holdfastpb::TokenRevokeRequest>(who, request);
    case kExplain:
      return ParseAndCheck<holdfastpb::ExplainRequest>(who, request);
    default:
      return NeedsRoot(who, ActionName(method));
  }
}

bool SuitsReadOnlyToken(Method method, std::string_view request) {
  // A snapshot holds the key that signs logins, and whoever has that can log in as root.
  if (method == Method::kSnapshot) return false;
  // A proxy shares a session between all the tokens of a user.
  return method == Method::kOpenSession || InfoOf(method).permission == Permission::kAnybody ||
         !IsWrite(method, request);
}
}  // namespace

Status Authorize(const Identity& who, Method method, std::string_view request) {
  if (who.read_only && !SuitsReadOnlyToken(method, request)) return who.CheckNotReadOnly();
  if (who.root) return {};
  const Permission permission = InfoOf(method).permission;
  if (permission == Permission::kAnybody) return {};
  if (who.user.empty()) return errors::kUserEmpty;
  if (permission == Permission::kAnyUser) return {};
  if (permission == Permission::kPerRequest) return CheckRequest(who, method, request);
  return NeedsRoot(who, ActionName(method));
}
}  // namespace holdfast
