#include "core/api/methods.h"

#include <array>

#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/election.pb.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/etcd/lock.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/etcd/watch.pb.h"
#include "core/api/feed.pb.h"
#include "core/api/history/history.pb.h"
#include "core/api/hosts/hosts.pb.h"
#include "core/api/import.pb.h"
#include "core/api/node.pb.h"
#include "core/api/reports/top.pb.h"
#include "core/api/tenant.pb.h"
#include "core/api/wire_scan.h"
#include "core/base/feature_level.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;
using enum Method;
using enum CallShape;
using enum CallDuration;
using enum Permission;
using enum Effect;
using enum Idempotency;
using enum AnsweredBy;
using enum MemberState;

constexpr std::uint32_t kAnyLevel = 0;

constexpr MemberStates kWhileHealthy = MemberStates().With(kServing);
constexpr MemberStates kWithSoundStore = kWhileHealthy.With(kDegraded);
// These calls say nothing of the keys, and an operator needs them during a repair.
constexpr MemberStates kOnceCaughtUp = kWithSoundStore.With(kRepairing);
constexpr MemberStates kOnceAdmitted = kOnceCaughtUp.With(kCatchingUp).With(kFenced).With(kRemoved);
constexpr MemberStates kInEveryState = kOnceAdmitted.With(kUnbootstrapped).With(kJoining);
constexpr MemberStates kUnlessExpelled =
    kOnceCaughtUp.With(kUnbootstrapped).With(kJoining).With(kCatchingUp);

struct JsonRoutes {
  std::string_view route{};
  std::string_view alias{};
};

// No column has a default, so a row that leaves one out does not compile.
template <typename Request, typename Response>
constexpr MethodInfo Row(Method method, CallShape shape, CallDuration duration,
                         std::string_view path, JsonRoutes json, Permission permission,
                         Effect effect, Idempotency idempotency, std::uint32_t feature_level,
                         AnsweredBy answered_by, MemberStates states) {
  return {method,
          shape,
          duration,
          path,
          json.route,
          json.alias,
          &Request::descriptor,
          &Response::descriptor,
          permission,
          effect,
          idempotency,
          feature_level,
          answered_by,
          states};
}

constexpr std::array kMethods{
    // A learner refuses the ranges that are neither serializable nor have a Freshness.
    Row<pb::RangeRequest, pb::RangeResponse>(kRange, kUnary, kShort, "/etcdserverpb.KV/Range",
                                             {"/kv/range"}, kPerRequest, kReads, kIdempotent,
                                             kAnyLevel, kLearnersToo, kWithSoundStore),
    Row<pb::RangeRequest, pb::RangeStreamResponse>(
        kRangeStream, kServerStream, kGrowsWithStore, "/etcdserverpb.KV/RangeStream", {},
        kPerRequest, kReads, kIdempotent, kAnyLevel, kLearnersToo, kWithSoundStore),
    Row<pb::PutRequest, pb::PutResponse>(kPut, kUnary, kShort, "/etcdserverpb.KV/Put", {"/kv/put"},
                                         kPerRequest, kWrites, kWithSession, kAnyLevel, kVotersOnly,
                                         kWithSoundStore),
    Row<pb::DeleteRangeRequest, pb::DeleteRangeResponse>(
        kDeleteRange, kUnary, kShort, "/etcdserverpb.KV/DeleteRange", {"/kv/deleterange"},
        kPerRequest, kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::TxnRequest, pb::TxnResponse>(kTxn, kUnary, kShort, "/etcdserverpb.KV/Txn", {"/kv/txn"},
                                         kPerRequest, kMayWrite, kWithSession, kAnyLevel,
                                         kVotersOnly, kWithSoundStore),
    Row<pb::CompactionRequest, pb::CompactionResponse>(
        kCompact, kUnary, kGrowsWithStore, "/etcdserverpb.KV/Compact", {"/kv/compaction"},
        kPerRequest, kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    // Each watch is authorised as it is created.
    Row<pb::WatchRequest, pb::WatchResponse>(
        kWatch, kBothStream, kUnbounded, "/etcdserverpb.Watch/Watch", {"/watch"}, kAnybody, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWhileHealthy),
    Row<pb::LeaseGrantRequest, pb::LeaseGrantResponse>(
        kLeaseGrant, kUnary, kShort, "/etcdserverpb.Lease/LeaseGrant", {"/lease/grant"}, kAnyUser,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::LeaseRevokeRequest, pb::LeaseRevokeResponse>(
        kLeaseRevoke, kUnary, kShort, "/etcdserverpb.Lease/LeaseRevoke",
        {"/lease/revoke", "/kv/lease/revoke"}, kAnyUser, kWrites, kWithSession, kAnyLevel,
        kVotersOnly, kWithSoundStore),
    Row<pb::LeaseKeepAliveRequest, pb::LeaseKeepAliveResponse>(
        kLeaseKeepAlive, kBothStream, kUnbounded, "/etcdserverpb.Lease/LeaseKeepAlive",
        {"/lease/keepalive"}, kAnyUser, kWrites, kIdempotent, kAnyLevel, kVotersOnly,
        kWhileHealthy),
    Row<pb::LeaseTimeToLiveRequest, pb::LeaseTimeToLiveResponse>(
        kLeaseTimeToLive, kUnary, kShort, "/etcdserverpb.Lease/LeaseTimeToLive",
        {"/lease/timetolive", "/kv/lease/timetolive"}, kAnyUser, kReads, kIdempotent, kAnyLevel,
        kVotersOnly, kWithSoundStore),
    Row<pb::LeaseLeasesRequest, pb::LeaseLeasesResponse>(
        kLeaseLeases, kUnary, kShort, "/etcdserverpb.Lease/LeaseLeases",
        {"/lease/leases", "/kv/lease/leases"}, kAnyUser, kReads, kIdempotent, kAnyLevel,
        kVotersOnly, kWithSoundStore),
    Row<pb::MemberAddRequest, pb::MemberAddResponse>(
        kMemberAdd, kUnary, kShort, "/etcdserverpb.Cluster/MemberAdd", {"/cluster/member/add"},
        kRoot, kWrites, kNotIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::MemberRemoveRequest, pb::MemberRemoveResponse>(
        kMemberRemove, kUnary, kShort, "/etcdserverpb.Cluster/MemberRemove",
        {"/cluster/member/remove"}, kRoot, kWrites, kNotIdempotent, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    Row<pb::MemberUpdateRequest, pb::MemberUpdateResponse>(
        kMemberUpdate, kUnary, kShort, "/etcdserverpb.Cluster/MemberUpdate",
        {"/cluster/member/update"}, kRoot, kWrites, kNotIdempotent, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    // Old clients list the members before they log in. They get no peer URLs.
    Row<pb::MemberListRequest, pb::MemberListResponse>(
        kMemberList, kUnary, kShort, "/etcdserverpb.Cluster/MemberList", {"/cluster/member/list"},
        kAnybody, kReads, kIdempotent, kAnyLevel, kLearnersToo, kOnceCaughtUp),
    Row<pb::MemberPromoteRequest, pb::MemberPromoteResponse>(
        kMemberPromote, kUnary, kShort, "/etcdserverpb.Cluster/MemberPromote",
        {"/cluster/member/promote"}, kRoot, kWrites, kNotIdempotent, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    Row<pb::AlarmRequest, pb::AlarmResponse>(
        kAlarm, kUnary, kShort, "/etcdserverpb.Maintenance/Alarm", {"/maintenance/alarm"},
        kPerRequest, kMayWrite, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    // Tools find the leader by it. Without credentials it gives no sizes.
    Row<pb::StatusRequest, pb::StatusResponse>(
        kStatus, kUnary, kShort, "/etcdserverpb.Maintenance/Status", {"/maintenance/status"},
        kAnybody, kReads, kIdempotent, kAnyLevel, kLearnersToo, kOnceAdmitted),
    Row<pb::DefragmentRequest, pb::DefragmentResponse>(
        kDefragment, kUnary, kGrowsWithStore, "/etcdserverpb.Maintenance/Defragment",
        {"/maintenance/defragment"}, kRoot, kReads, kIdempotent, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    Row<pb::HashRequest, pb::HashResponse>(
        kHash, kUnary, kGrowsWithStore, "/etcdserverpb.Maintenance/Hash", {"/maintenance/hash"},
        kRoot, kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::HashKVRequest, pb::HashKVResponse>(kHashKV, kUnary, kGrowsWithStore,
                                               "/etcdserverpb.Maintenance/HashKV",
                                               {"/maintenance/hashkv"}, kRoot, kReads, kIdempotent,
                                               kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::SnapshotRequest, pb::SnapshotResponse>(
        kSnapshot, kServerStream, kGrowsWithStore, "/etcdserverpb.Maintenance/Snapshot",
        {"/maintenance/snapshot"}, kRoot, kReads, kIdempotent, kAnyLevel, kLearnersToo,
        kWithSoundStore),
    Row<pb::MoveLeaderRequest, pb::MoveLeaderResponse>(
        kMoveLeader, kUnary, kShort, "/etcdserverpb.Maintenance/MoveLeader",
        {"/maintenance/transfer-leadership"}, kRoot, kWrites, kNotIdempotent, kAnyLevel,
        kVotersOnly, kWithSoundStore),
    Row<pb::DowngradeRequest, pb::DowngradeResponse>(
        kDowngrade, kUnary, kShort, "/etcdserverpb.Maintenance/Downgrade",
        {"/maintenance/downgrade"}, kRoot, kReads, kIdempotent, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    Row<pb::AuthEnableRequest, pb::AuthEnableResponse>(
        kAuthEnable, kUnary, kShort, "/etcdserverpb.Auth/AuthEnable", {"/auth/enable"}, kRoot,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthDisableRequest, pb::AuthDisableResponse>(
        kAuthDisable, kUnary, kShort, "/etcdserverpb.Auth/AuthDisable", {"/auth/disable"}, kRoot,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthStatusRequest, pb::AuthStatusResponse>(
        kAuthStatus, kUnary, kShort, "/etcdserverpb.Auth/AuthStatus", {"/auth/status"}, kRoot,
        kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthenticateRequest, pb::AuthenticateResponse>(
        kAuthenticate, kUnary, kShort, "/etcdserverpb.Auth/Authenticate", {"/auth/authenticate"},
        kAnybody, kReads, kIdempotent, kAnyLevel, kLearnersToo, kWithSoundStore),
    Row<pb::AuthUserAddRequest, pb::AuthUserAddResponse>(
        kUserAdd, kUnary, kShort, "/etcdserverpb.Auth/UserAdd", {"/auth/user/add"}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthUserGetRequest, pb::AuthUserGetResponse>(
        kUserGet, kUnary, kShort, "/etcdserverpb.Auth/UserGet", {"/auth/user/get"}, kPerRequest,
        kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthUserListRequest, pb::AuthUserListResponse>(
        kUserList, kUnary, kShort, "/etcdserverpb.Auth/UserList", {"/auth/user/list"}, kRoot,
        kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthUserDeleteRequest, pb::AuthUserDeleteResponse>(
        kUserDelete, kUnary, kShort, "/etcdserverpb.Auth/UserDelete", {"/auth/user/delete"}, kRoot,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthUserChangePasswordRequest, pb::AuthUserChangePasswordResponse>(
        kUserChangePassword, kUnary, kShort, "/etcdserverpb.Auth/UserChangePassword",
        {"/auth/user/changepw"}, kRoot, kWrites, kWithSession, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    Row<pb::AuthUserGrantRoleRequest, pb::AuthUserGrantRoleResponse>(
        kUserGrantRole, kUnary, kShort, "/etcdserverpb.Auth/UserGrantRole", {"/auth/user/grant"},
        kRoot, kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthUserRevokeRoleRequest, pb::AuthUserRevokeRoleResponse>(
        kUserRevokeRole, kUnary, kShort, "/etcdserverpb.Auth/UserRevokeRole", {"/auth/user/revoke"},
        kRoot, kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthRoleAddRequest, pb::AuthRoleAddResponse>(
        kRoleAdd, kUnary, kShort, "/etcdserverpb.Auth/RoleAdd", {"/auth/role/add"}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthRoleGetRequest, pb::AuthRoleGetResponse>(
        kRoleGet, kUnary, kShort, "/etcdserverpb.Auth/RoleGet", {"/auth/role/get"}, kPerRequest,
        kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthRoleListRequest, pb::AuthRoleListResponse>(
        kRoleList, kUnary, kShort, "/etcdserverpb.Auth/RoleList", {"/auth/role/list"}, kRoot,
        kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthRoleDeleteRequest, pb::AuthRoleDeleteResponse>(
        kRoleDelete, kUnary, kShort, "/etcdserverpb.Auth/RoleDelete", {"/auth/role/delete"}, kRoot,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<pb::AuthRoleGrantPermissionRequest, pb::AuthRoleGrantPermissionResponse>(
        kRoleGrantPermission, kUnary, kShort, "/etcdserverpb.Auth/RoleGrantPermission",
        {"/auth/role/grant"}, kRoot, kWrites, kWithSession, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    Row<pb::AuthRoleRevokePermissionRequest, pb::AuthRoleRevokePermissionResponse>(
        kRoleRevokePermission, kUnary, kShort, "/etcdserverpb.Auth/RoleRevokePermission",
        {"/auth/role/revoke"}, kRoot, kWrites, kWithSession, kAnyLevel, kVotersOnly,
        kWithSoundStore),
    Row<v3lockpb::LockRequest, v3lockpb::LockResponse>(
        kLock, kUnary, kUnbounded, "/v3lockpb.Lock/Lock", {"/lock/lock"}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<v3lockpb::UnlockRequest, v3lockpb::UnlockResponse>(
        kUnlock, kUnary, kShort, "/v3lockpb.Lock/Unlock", {"/lock/unlock"}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<v3electionpb::CampaignRequest, v3electionpb::CampaignResponse>(
        kCampaign, kUnary, kUnbounded, "/v3electionpb.Election/Campaign", {"/election/campaign"},
        kRoot, kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<v3electionpb::ProclaimRequest, v3electionpb::ProclaimResponse>(
        kProclaim, kUnary, kShort, "/v3electionpb.Election/Proclaim", {"/election/proclaim"}, kRoot,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<v3electionpb::LeaderRequest, v3electionpb::LeaderResponse>(
        kLeader, kUnary, kShort, "/v3electionpb.Election/Leader", {"/election/leader"}, kRoot,
        kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<v3electionpb::LeaderRequest, v3electionpb::LeaderResponse>(
        kObserve, kServerStream, kUnbounded, "/v3electionpb.Election/Observe",
        {"/election/observe"}, kRoot, kReads, kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<v3electionpb::ResignRequest, v3electionpb::ResignResponse>(
        kResign, kUnary, kShort, "/v3electionpb.Election/Resign", {"/election/resign"}, kRoot,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::HealthRequest, holdfastpb::HealthResponse>(
        kHealth, kUnary, kShort, "/holdfastpb.Node/Health", {}, kAnybody, kReads, kIdempotent,
        kAnyLevel, kLearnersToo, kInEveryState),
    Row<holdfastpb::DescribeRequest, holdfastpb::DescribeResponse>(
        kDescribe, kUnary, kShort, "/holdfastpb.Node/Describe", {}, kAnyUser, kReads, kIdempotent,
        kAnyLevel, kLearnersToo, kOnceCaughtUp),
    Row<holdfastpb::MetricsRequest, holdfastpb::MetricsResponse>(
        kMetrics, kUnary, kShort, "/holdfastpb.Node/Metrics", {}, kAnybody, kReads, kIdempotent,
        kAnyLevel, kLearnersToo, kOnceAdmitted),
    // Feed, Relay and Fetch authorise each call or key that they carry. A degraded member accepts a
    // feed and reports its problem on it, so that proxies can read while there is no leader.
    Row<holdfastpb::FeedUp, holdfastpb::FeedDown>(
        kFeed, kBothStream, kUnbounded, "/holdfastpb.Feed/Feed", {}, kAnybody, kWrites,
        kNotIdempotent, kAnyLevel, kLearnersToo, kWithSoundStore),
    Row<holdfastpb::OpenSessionRequest, holdfastpb::OpenSessionResponse>(
        kOpenSession, kUnary, kShort, "/holdfastpb.Feed/OpenSession", {}, kAnyUser, kWrites,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::AuthInitRequest, holdfastpb::TokenResponse>(
        kAuthInit, kUnary, kShort, "/holdfastpb.Access/AuthInit", {}, kRoot, kWrites, kWithSession,
        kAnyLevel, kVotersOnly, kWithSoundStore),
    // A second attempt is refused like any other use of the token.
    Row<holdfastpb::LogOutRequest, holdfastpb::LogOutResponse>(
        kLogOut, kUnary, kShort, "/holdfastpb.Access/LogOut", {}, kAnyUser, kWrites, kIdempotent,
        kLogOutLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantAddRequest, holdfastpb::TenantAddResponse>(
        kTenantAdd, kUnary, kShort, "/holdfastpb.Access/TenantAdd", {}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantSetRequest, holdfastpb::TenantResponse>(
        kTenantSet, kUnary, kShort, "/holdfastpb.Access/TenantSet", {}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantGetRequest, holdfastpb::TenantResponse>(
        kTenantGet, kUnary, kShort, "/holdfastpb.Access/TenantGet", {}, kPerRequest, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantListRequest, holdfastpb::TenantListResponse>(
        kTenantList, kUnary, kShort, "/holdfastpb.Access/TenantList", {}, kRoot, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantRemoveRequest, holdfastpb::TenantRemoveResponse>(
        kTenantRemove, kUnary, kGrowsWithStore, "/holdfastpb.Access/TenantRemove", {}, kRoot,
        kWrites, kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantPutRequest, holdfastpb::TenantAddResponse>(
        kTenantPut, kUnary, kShort, "/holdfastpb.Access/TenantPut", {}, kRoot, kWrites,
        kWithSession, kTenantApplyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantApplyRequest, holdfastpb::TenantApplyResponse>(
        kTenantApply, kUnary, kShort, "/holdfastpb.Access/TenantApply", {}, kRoot, kWrites,
        kWithSession, kTenantApplyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantApplyRequest, holdfastpb::TenantApplyResponse>(
        kTenantPlan, kUnary, kShort, "/holdfastpb.Access/TenantPlan", {}, kRoot, kReads,
        kIdempotent, kTenantApplyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TenantGetRequest, holdfastpb::TenantExportResponse>(
        kTenantExport, kUnary, kShort, "/holdfastpb.Access/TenantExport", {}, kPerRequest, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TokenCreateRequest, holdfastpb::TokenResponse>(
        kTokenCreate, kUnary, kShort, "/holdfastpb.Access/TokenCreate", {}, kPerRequest, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TokenCreateRequest, holdfastpb::TokenResponse>(
        kTokenIssue, kUnary, kShort, "/holdfastpb.Access/TokenIssue", {}, kPerRequest, kWrites,
        kWithSession, kTenantApplyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TokenListRequest, holdfastpb::TokenListResponse>(
        kTokenList, kUnary, kShort, "/holdfastpb.Access/TokenList", {}, kPerRequest, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::TokenRevokeRequest, holdfastpb::TokenRevokeResponse>(
        kTokenRevoke, kUnary, kShort, "/holdfastpb.Access/TokenRevoke", {}, kPerRequest, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::ProxyGrantRequest, holdfastpb::ProxyGrantsResponse>(
        kProxyGrant, kUnary, kShort, "/holdfastpb.Access/ProxyGrant", {}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::ProxyGrantRequest, holdfastpb::ProxyGrantsResponse>(
        kProxyRevoke, kUnary, kShort, "/holdfastpb.Access/ProxyRevoke", {}, kRoot, kWrites,
        kWithSession, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::ProxyGrantsRequest, holdfastpb::ProxyGrantsResponse>(
        kProxyGrants, kUnary, kShort, "/holdfastpb.Access/ProxyGrants", {}, kRoot, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::ExplainRequest, holdfastpb::ExplainResponse>(
        kExplain, kUnary, kShort, "/holdfastpb.Access/Explain", {}, kPerRequest, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    // A fenced member says so here, so that a proxy which followed it goes back.
    Row<holdfastpb::SurveyRequest, holdfastpb::SurveyResponse>(
        kSurvey, kUnary, kShort, "/holdfastpb.Feed/Survey", {}, kAnybody, kReads, kIdempotent,
        kAnyLevel, kLearnersToo, kWithSoundStore.With(kFenced)),
    Row<holdfastpb::RelayRequest, holdfastpb::RelayResponse>(
        kRelay, kServerStream, kUnbounded, "/holdfastpb.Feed/Relay", {}, kAnybody, kWrites,
        kNotIdempotent, kAnyLevel, kLearnersToo, kWithSoundStore),
    Row<holdfastpb::FetchRequest, holdfastpb::FetchResponse>(
        kFetch, kUnary, kShort, "/holdfastpb.Feed/Fetch", {}, kAnybody, kReads, kIdempotent,
        kAnyLevel, kLearnersToo, kWithSoundStore),
    Row<holdfastpb::EnrolRequest, holdfastpb::EnrolResponse>(
        kEnrol, kUnary, kShort, "/holdfastpb.Hosts/Enrol", {}, kAnybody, kWrites, kIdempotent,
        kEnrolmentLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::HostListRequest, holdfastpb::HostListResponse>(
        kHostList, kUnary, kShort, "/holdfastpb.Hosts/HostList", {}, kRoot, kReads, kIdempotent,
        kEnrolmentLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::HostRevokeRequest, holdfastpb::HostRevokeResponse>(
        kHostRevoke, kUnary, kShort, "/holdfastpb.Hosts/HostRevoke", {}, kRoot, kWrites,
        kWithSession, kEnrolmentLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::EnrolTokenCreateRequest, holdfastpb::EnrolTokenResponse>(
        kEnrolTokenCreate, kUnary, kShort, "/holdfastpb.Hosts/EnrolTokenCreate", {}, kRoot, kWrites,
        kWithSession, kEnrolmentLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::EnrolTokenListRequest, holdfastpb::EnrolTokenListResponse>(
        kEnrolTokenList, kUnary, kShort, "/holdfastpb.Hosts/EnrolTokenList", {}, kRoot, kReads,
        kIdempotent, kEnrolmentLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::EnrolTokenRevokeRequest, holdfastpb::EnrolTokenResponse>(
        kEnrolTokenRevoke, kUnary, kShort, "/holdfastpb.Hosts/EnrolTokenRevoke", {}, kRoot, kWrites,
        kWithSession, kEnrolmentLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::AuthorityReplaceRequest, holdfastpb::AuthorityReplaceResponse>(
        kAuthorityReplace, kUnary, kShort, "/holdfastpb.Hosts/AuthorityReplace", {}, kRoot, kWrites,
        kWithSession, kEnrolmentLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::ResyncRequest, holdfastpb::ResyncResponse>(
        kResync, kUnary, kShort, "/holdfastpb.Repair/Resync", {}, kRoot, kWrites, kNotIdempotent,
        kAnyLevel, kLearnersToo, kOnceCaughtUp),
    Row<holdfastpb::VerifyRequest, holdfastpb::VerifyResponse>(
        kVerify, kUnary, kShort, "/holdfastpb.Repair/Verify", {}, kRoot, kWrites, kIdempotent,
        kScrubLevel, kLearnersToo, kOnceCaughtUp),
    Row<holdfastpb::ClusterInitRequest, holdfastpb::ClusterInitResponse>(
        kClusterInit, kUnary, kShort, "/holdfastpb.Repair/ClusterInit", {}, kRoot, kWrites,
        kNotIdempotent, kAnyLevel, kLearnersToo, kUnlessExpelled),
    Row<holdfastpb::EventsRequest, holdfastpb::EventsResponse>(
        kEvents, kUnary, kShort, "/holdfastpb.Node/Events", {}, kRoot, kReads, kIdempotent,
        kAnyLevel, kLearnersToo, kOnceCaughtUp),
    Row<holdfastpb::TopRequest, holdfastpb::TopResponse>(
        kTop, kUnary, kShort, "/holdfastpb.Usage/Top", {}, kPerRequest, kReads, kIdempotent,
        kAnyLevel, kLearnersToo, kOnceCaughtUp),
    Row<holdfastpb::ListChangesRequest, holdfastpb::ListChangesResponse>(
        kListChanges, kUnary, kShort, "/holdfastpb.History/ListChanges", {}, kPerRequest, kReads,
        kIdempotent, kAnyLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::RevisionAtRequest, holdfastpb::RevisionAtResponse>(
        kRevisionAt, kUnary, kShort, "/holdfastpb.History/RevisionAt", {}, kPerRequest, kReads,
        kIdempotent, kHistoryLevel, kLearnersToo, kWithSoundStore),
    Row<holdfastpb::RewriteRequest, holdfastpb::RewriteResponse>(
        kPlanRevert, kUnary, kGrowsWithStore, "/holdfastpb.History/PlanRevert", {}, kPerRequest,
        kReads, kIdempotent, kHistoryLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::RewriteRequest, holdfastpb::RewriteResponse>(
        kRevert, kUnary, kGrowsWithStore, "/holdfastpb.History/Revert", {}, kPerRequest, kWrites,
        kWithSession, kHistoryLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::StageLoadRequest, holdfastpb::StageLoadResponse>(
        kStageLoad, kUnary, kShort, "/holdfastpb.History/StageLoad", {}, kPerRequest, kWrites,
        kWithSession, kHistoryLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::RewriteRequest, holdfastpb::RewriteResponse>(
        kLoad, kUnary, kGrowsWithStore, "/holdfastpb.History/Load", {}, kPerRequest, kWrites,
        kWithSession, kHistoryLevel, kVotersOnly, kWithSoundStore),
    Row<holdfastpb::ImportRequest, holdfastpb::ImportResponse>(
        kImport, kUnary, kShort, "/holdfastpb.Migration/Import", {}, kRoot, kWrites, kWithSession,
        kImportLevel, kVotersOnly, kWithSoundStore),
};

constexpr bool InEnumOrder() {
  for (std::size_t i = 0; i < kMethods.size(); ++i) {
    if (static_cast<std::size_t>(kMethods[i].method) != i) return false;
  }
  return kMethods.back().method == kLastMethod;
}
static_assert(InEnumOrder());

// Whatever cannot be parsed counts as a write.
bool TxnOnlyReads(std::string_view txn, int depth) {
  const auto operation_reads = [depth](std::uint64_t kind, std::string_view body, std::uint64_t) {
    return kind == pb::RequestOp::kRequestRange ||
           (kind == pb::RequestOp::kRequestTxn && depth > 0 && TxnOnlyReads(body, depth - 1));
  };
  return wire::ForEachField(txn, [&](std::uint64_t field, std::string_view bytes, std::uint64_t) {
    const bool branch = field == pb::TxnRequest::kSuccessFieldNumber ||
                        field == pb::TxnRequest::kFailureFieldNumber;
    return field == pb::TxnRequest::kCompareFieldNumber ||
           (branch && wire::ForEachField(bytes, operation_reads));
  });
}

bool AlarmOnlyReads(std::string_view alarm) {
  return wire::ForEachField(alarm, [](std::uint64_t field, std::string_view, std::uint64_t action) {
    return field != pb::AlarmRequest::kActionFieldNumber || action == pb::AlarmRequest::GET;
  });
}
}  // namespace

std::span<const MethodInfo> AllMethods() { return kMethods; }

const MethodInfo& InfoOf(Method method) { return kMethods.at(static_cast<std::size_t>(method)); }

std::string_view ActionName(Method method) {
  const std::string_view path = InfoOf(method).path;
  return path.substr(path.rfind('/') + 1);
}

const MethodInfo* FindMethod(std::string_view path) {
  for (const MethodInfo& info : kMethods) {
    if (info.path == path) return &info;
  }
  return nullptr;
}

bool MayAnswer(MemberState state, Method method) { return InfoOf(method).states.Contains(state); }

bool IsWrite(Method method, std::string_view request) {
  if (InfoOf(method).effect == kReads) return false;
  if (method == kTxn) return !TxnOnlyReads(request, /*depth=*/16);
  return method != kAlarm || !AlarmOnlyReads(request);
}

Idempotency IdempotencyOf(Method method, std::string_view request) {
  return IsWrite(method, request) ? InfoOf(method).idempotency : kIdempotent;
}
}  // namespace holdfast
