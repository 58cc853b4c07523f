#pragma once
#include <cstdint>
#include <span>
#include <string_view>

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
  kTenantAdd,
  kTenantSet,
  kTenantGet,
  kTenantList,
  kTenantRemove,
  kTokenCreate,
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
  // holdfastpb.Repair
  kResync,
  kVerify,
  kClusterInit,
  // holdfastpb.Node
  kEvents,
  // holdfastpb.Migration
  kImport,
};

enum class CallShape : std::uint8_t { kUnary, kServerStream, kBothStream };

struct MethodInfo {
  Method method;
  CallShape shape;
  std::string_view path;        // "/etcdserverpb.KV/Range"
  std::string_view json_route;  // "/kv/range", which follows /v3 or /v3beta; empty for none.
  std::string_view json_alias;
  const google::protobuf::Descriptor* (*request)();
  const google::protobuf::Descriptor* (*response)();
};

std::span<const MethodInfo> AllMethods();
const MethodInfo& InfoOf(Method method);
// "Range" for /etcdserverpb.KV/Range.
std::string_view ActionName(Method method);
// Null when no method has that gRPC path.
const MethodInfo* FindMethod(std::string_view path);
}  // namespace holdfast
