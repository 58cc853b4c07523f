#include "core/auth/authorize.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/parse.h"
#include "core/api/tenant.pb.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

Error NeedsRoot(const Identity& who, std::string_view deed) {
  return errors::kPermissionDenied.Because(
      fmt::format("user {} lacks the root role, which {} needs", Quoted(who.user), deed));
}

Status CheckKeys(const Identity& who, Right right, std::string_view key, std::string_view end) {
  if (key.empty()) return errors::kEmptyKey;
  if (end.empty() && !who.jailed) return who.Check(right, key);
  return who.Check(right, who.Locate(KeyRange::FromWire(key, end)));
}

Status Judge(const Identity& who, const pb::RangeRequest& range) {
  return CheckKeys(who, Right::kRead, range.key(), range.range_end());
}

Status Judge(const Identity& who, const pb::PutRequest& put) {
  HOLDFAST_TRY(CheckKeys(who, Right::kWrite, put.key(), {}));
  return put.prev_kv() ? CheckKeys(who, Right::kRead, put.key(), {}) : Status();
}

Status Judge(const Identity& who, const pb::DeleteRangeRequest& erase) {
  HOLDFAST_TRY(CheckKeys(who, Right::kWrite, erase.key(), erase.range_end()));
  return erase.prev_kv() ? CheckKeys(who, Right::kRead, erase.key(), erase.range_end()) : Status();
}

Status Judge(const Identity& who, const pb::TxnRequest& txn) {
  for (const pb::Compare& compare : txn.compare()) {
    HOLDFAST_TRY(CheckKeys(who, Right::kRead, compare.key(), compare.range_end()));
  }
  for (const auto* branch : {&txn.success(), &txn.failure()}) {
    for (const pb::RequestOp& op : *branch) {
      if (op.has_request_range()) HOLDFAST_TRY(Judge(who, op.request_range()));
      if (op.has_request_put()) HOLDFAST_TRY(Judge(who, op.request_put()));
      if (op.has_request_delete_range()) HOLDFAST_TRY(Judge(who, op.request_delete_range()));
      if (op.has_request_txn()) HOLDFAST_TRY(Judge(who, op.request_txn()));
    }
  }
  return {};
}

// A tenant compacts its own prefix, and nothing else.
Status Judge(const Identity& who, const pb::CompactionRequest& /*compaction*/) {
  if (!who.tenant()) return NeedsRoot(who, "compacting the whole store");
  return who.Check(Right::kWrite, KeyRange::WithPrefix(who.prefix));
}

Status Judge(const Identity& who, const pb::AuthRoleGetRequest& get) {
  if (std::ranges::find(who.roles, get.role()) != who.roles.end()) return {};
  return NeedsRoot(who, "looking at a role that it does not hold");
}

Status JudgeAbout(const Identity& who, std::string_view user) {
  return user == who.user ? Status() : NeedsRoot(who, "asking about another user");
}
Status Judge(const Identity& who, const pb::AuthUserGetRequest& get) {
  return JudgeAbout(who, get.name());
}
Status Judge(const Identity& who, const holdfastpb::TenantGetRequest& get) {
  return JudgeAbout(who, get.name());
}
Status Judge(const Identity& who, const holdfastpb::ExplainRequest& explain) {
  return JudgeAbout(who, explain.user());
}

// `etcdctl endpoint health` lists the alarms.
Status Judge(const Identity& who, const pb::AlarmRequest& alarm) {
  return alarm.action() == pb::AlarmRequest::GET ? Status() : NeedsRoot(who, "changing an alarm");
}

template <typename Request>
Status ParseAndJudge(const Identity& who, std::string_view bytes) {
  Request request;
  HOLDFAST_TRY(ParseMessage(bytes, request));
  return Judge(who, request);
}

struct Rule {
  Need need;
  Status (*judge)(const Identity&, std::string_view) = nullptr;
};

template <typename Request>
constexpr Rule kByRequest{Need::kRequest, &ParseAndJudge<Request>};

Rule RuleOf(Method method) {
  using enum Method;
  switch (method) {
    case kAuthenticate:
    case kHealth:
    case kMetrics:
    // Old clients list the members before they log in. They get no peer URLs.
    case kMemberList:
    // Tools find the leader by it. Without credentials it gives no sizes.
    case kStatus:
    // Each watch is authorised as it is created.
    case kWatch:
    // A feed carries only what the credentials of the proxy's clients allow.
    case kFeed:
    case kSurvey:
    case kRelay:
    case kFetch:
      return {Need::kNothing};

    case kLeaseGrant:
    case kLeaseRevoke:
    case kLeaseKeepAlive:
    case kLeaseTimeToLive:
    case kLeaseLeases:
    case kOpenSession:
    case kDescribe:
      return {Need::kUser};

    case kRange:
    case kRangeStream:
      return kByRequest<pb::RangeRequest>;
    case kPut:
      return kByRequest<pb::PutRequest>;
    case kDeleteRange:
      return kByRequest<pb::DeleteRangeRequest>;
    case kTxn:
      return kByRequest<pb::TxnRequest>;
    case kCompact:
      return kByRequest<pb::CompactionRequest>;
    case kAlarm:
      return kByRequest<pb::AlarmRequest>;
    case kUserGet:
      return kByRequest<pb::AuthUserGetRequest>;
    case kRoleGet:
      return kByRequest<pb::AuthRoleGetRequest>;
    case kTenantGet:
      return kByRequest<holdfastpb::TenantGetRequest>;
    case kExplain:
      return kByRequest<holdfastpb::ExplainRequest>;

    default:
      return {Need::kRoot};
  }
}
}  // namespace

Need NeedOf(Method method) { return RuleOf(method).need; }

Status Authorize(const Identity& who, Method method, std::string_view request) {
  if (who.root) return {};
  const Rule rule = RuleOf(method);
  if (rule.need == Need::kNothing) return {};
  if (who.user.empty()) return errors::kUserEmpty;
  if (rule.need == Need::kUser) return {};
  if (rule.need == Need::kRequest) return rule.judge(who, request);
  return NeedsRoot(who, ActionName(method));
}
}  // namespace holdfast
