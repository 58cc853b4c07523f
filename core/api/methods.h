#pragma once
#include <cstdint>
#include <span>
#include <string_view>

#include "core/api/member_state.h"

namespace google::protobuf {
class Descriptor;
}  // namespace google::protobuf

namespace holdfast {
// Every call that a Service takes. The numbers are private to one process: files and links name a
// method by its path.
enum class Method : std::uint8_t {
  // etcdserverpb.KV
  kRange,
  kRangeStream,
  kPut,
  kDeleteRange,
  kTxn,
  kCompact,
  // etcdserverpb.Watch
  kWatch,
  // etcdserverpb.Lease
  kLeaseGrant,
  kLeaseRevoke,
  kLeaseKeepAlive,
  kLeaseTimeToLive,
  kLeaseLeases,
  // etcdserverpb.Cluster
  kMemberAdd,
  kMemberRemove,
  kMemberUpdate,
  kMemberList,
  kMemberPromote,
  // etcdserverpb.Maintenance
  kAlarm,
  kStatus,
  kDefragment,
  kHash,
  kHashKV,
  kSnapshot,
  kMoveLeader,
  kDowngrade,
  // etcdserverpb.Auth
  kAuthEnable,
  kAuthDisable,
  kAuthStatus,
  kAuthenticate,
  kUserAdd,
  kUserGet,
  kUserList,
  kUserDelete,
  kUserChangePassword,
  kUserGrantRole,
  kUserRevokeRole,
  kRoleAdd,
  kRoleGet,
  kRoleList,
  kRoleDelete,
  kRoleGrantPermission,
  kRoleRevokePermission,
  // v3lockpb.Lock
  kLock,
  kUnlock,
  // v3electionpb.Election
  kCampaign,
  kProclaim,
  kLeader,
  kObserve,
  kResign,
  // holdfastpb.Node
  kHealth,
  kDescribe,
  kMetrics,
  // holdfastpb.Feed
  kFeed,
  kOpenSession,
  // holdfastpb.Access
  kAuthInit,
  kLogOut,
  kTenantAdd,
  kTenantSet,
  kTenantGet,
  kTenantList,
  kTenantRemove,
  kTenantPut,
  kTenantApply,
  kTenantPlan,
  kTenantExport,
  kTokenCreate,
  kTokenIssue,
  kTokenList,
  kTokenRevoke,
  kProxyGrant,
  kProxyRevoke,
  kProxyGrants,
  kExplain,
  // holdfastpb.Feed
  kSurvey,
  kRelay,
  kFetch,
  // holdfastpb.Hosts
  kEnrol,
  kHostList,
  kHostRevoke,
  kEnrolTokenCreate,
  kEnrolTokenList,
  kEnrolTokenRevoke,
  kAuthorityReplace,
  // holdfastpb.Repair
  kResync,
  kVerify,
  kClusterInit,
  // holdfastpb.Node
  kEvents,
  // holdfastpb.Usage
  kTop,
  // holdfastpb.History
  kListChanges,
  kRevisionAt,
  kPlanRevert,
  kRevert,
  kStageLoad,
  kLoad,
  // holdfastpb.Migration
  kImport,
};
constexpr Method kLastMethod = Method::kImport;

enum class CallShape : std::uint8_t { kUnary, kServerStream, kBothStream };

enum class CallDuration : std::uint8_t {
  kShort,  // Only these get a default timeout over HTTP.
  kGrowsWithStore,
  kUnbounded,  // It waits for others, so a server that drains ends it.
};

// Who may make a call while auth is on. core/auth/permission_check.h enforces it.
enum class Permission : std::uint8_t {
  kAnybody,  // It needs no credentials.
  kAnyUser,
  kPerRequest,  // It depends on the keys or the user that the request names.
  kRoot,
};

enum class Effect : std::uint8_t {
  kReads,
  kWrites,
  kMayWrite,  // It depends on the request: see IsWrite.
};

// Whether a call whose outcome is unknown may be sent again.
enum class Idempotency : std::uint8_t {
  kIdempotent,     // A second attempt changes nothing more.
  kWithSession,    // Only with a SessionStamp, which has it applied once.
  kNotIdempotent,  // It changes the cluster outside any session.
};

// Standbys, which the cluster itself keeps as learners, count as voters here.
enum class AnsweredBy : std::uint8_t { kVotersOnly, kLearnersToo };

class MemberStates {
 public:
  [[nodiscard]] constexpr MemberStates With(MemberState state) const {
    MemberStates more = *this;
    more.bits_ |= Bit(state);
    return more;
  }
  [[nodiscard]] constexpr bool Contains(MemberState state) const {
    return (bits_ & Bit(state)) != 0;
  }

 private:
  static constexpr unsigned Bit(MemberState state) { return 1U << static_cast<unsigned>(state); }

  unsigned bits_ = 0;
};

// One row of the table in methods.cc, which holds every rule that goes by the method.
struct MethodInfo {
  Method method;
  CallShape shape;
  CallDuration duration;
  std::string_view path;        // "/etcdserverpb.KV/Range"
  std::string_view json_route;  // "/kv/range", which follows /v3 or /v3beta; empty for none.
  std::string_view json_alias;
  const google::protobuf::Descriptor* (*request)();
  const google::protobuf::Descriptor* (*response)();
  Permission permission;
  Effect effect;
  Idempotency idempotency;      // Of the requests that write.
  std::uint32_t feature_level;  // The lowest at which a cluster has it.
  AnsweredBy answered_by;
  MemberStates states;  // A member refuses it in all others.
};

std::span<const MethodInfo> AllMethods();
const MethodInfo& InfoOf(Method method);
// "Range" for /etcdserverpb.KV/Range.
std::string_view ActionName(Method method);
// Null when no method has that gRPC path.
const MethodInfo* FindMethod(std::string_view path);

bool MayAnswer(MemberState state, Method method);
// `request` is encoded, and may be any bytes.
bool IsWrite(Method method, std::string_view request);
Idempotency IdempotencyOf(Method method, std::string_view request);
}  // namespace holdfast
