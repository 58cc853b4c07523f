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
#include "core/api/import.pb.h"
#include "core/api/node.pb.h"
#include "core/api/tenant.pb.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;
using enum Method;
using enum CallShape;

template <typename Request, typename Response>
constexpr MethodInfo Row(Method method, CallShape shape, std::string_view path,
                         std::string_view route = {}, std::string_view alias = {}) {
  return {method, shape, path, route, alias, &Request::descriptor, &Response::descriptor};
}

constexpr std::array kMethods{
    Row<pb::RangeRequest, pb::RangeResponse>(kRange, kUnary, "/etcdserverpb.KV/Range", "/kv/range"),
    Row<pb::RangeRequest, pb::RangeStreamResponse>(kRangeStream, kServerStream,
                                                   "/etcdserverpb.KV/RangeStream"),
    Row<pb::PutRequest, pb::PutResponse>(kPut, kUnary, "/etcdserverpb.KV/Put", "/kv/put"),
    Row<pb::DeleteRangeRequest, pb::DeleteRangeResponse>(
        kDeleteRange, kUnary, "/etcdserverpb.KV/DeleteRange", "/kv/deleterange"),
    Row<pb::TxnRequest, pb::TxnResponse>(kTxn, kUnary, "/etcdserverpb.KV/Txn", "/kv/txn"),
    Row<pb::CompactionRequest, pb::CompactionResponse>(kCompact, kUnary, "/etcdserverpb.KV/Compact",
                                                       "/kv/compaction"),
    Row<pb::WatchRequest, pb::WatchResponse>(kWatch, kBothStream, "/etcdserverpb.Watch/Watch",
                                             "/watch"),
    Row<pb::LeaseGrantRequest, pb::LeaseGrantResponse>(
        kLeaseGrant, kUnary, "/etcdserverpb.Lease/LeaseGrant", "/lease/grant"),
    Row<pb::LeaseRevokeRequest, pb::LeaseRevokeResponse>(kLeaseRevoke, kUnary,
                                                         "/etcdserverpb.Lease/LeaseRevoke",
                                                         "/lease/revoke", "/kv/lease/revoke"),
    Row<pb::LeaseKeepAliveRequest, pb::LeaseKeepAliveResponse>(
        kLeaseKeepAlive, kBothStream, "/etcdserverpb.Lease/LeaseKeepAlive", "/lease/keepalive"),
    Row<pb::LeaseTimeToLiveRequest, pb::LeaseTimeToLiveResponse>(
        kLeaseTimeToLive, kUnary, "/etcdserverpb.Lease/LeaseTimeToLive", "/lease/timetolive",
        "/kv/lease/timetolive"),
    Row<pb::LeaseLeasesRequest, pb::LeaseLeasesResponse>(kLeaseLeases, kUnary,
                                                         "/etcdserverpb.Lease/LeaseLeases",
                                                         "/lease/leases", "/kv/lease/leases"),
    Row<pb::MemberAddRequest, pb::MemberAddResponse>(
        kMemberAdd, kUnary, "/etcdserverpb.Cluster/MemberAdd", "/cluster/member/add"),
    Row<pb::MemberRemoveRequest, pb::MemberRemoveResponse>(
        kMemberRemove, kUnary, "/etcdserverpb.Cluster/MemberRemove", "/cluster/member/remove"),
    Row<pb::MemberUpdateRequest, pb::MemberUpdateResponse>(
        kMemberUpdate, kUnary, "/etcdserverpb.Cluster/MemberUpdate", "/cluster/member/update"),
    Row<pb::MemberListRequest, pb::MemberListResponse>(
        kMemberList, kUnary, "/etcdserverpb.Cluster/MemberList", "/cluster/member/list"),
    Row<pb::MemberPromoteRequest, pb::MemberPromoteResponse>(
        kMemberPromote, kUnary, "/etcdserverpb.Cluster/MemberPromote", "/cluster/member/promote"),
    Row<pb::AlarmRequest, pb::AlarmResponse>(kAlarm, kUnary, "/etcdserverpb.Maintenance/Alarm",
                                             "/maintenance/alarm"),
    Row<pb::StatusRequest, pb::StatusResponse>(kStatus, kUnary, "/etcdserverpb.Maintenance/Status",
                                               "/maintenance/status"),
    Row<pb::DefragmentRequest, pb::DefragmentResponse>(
        kDefragment, kUnary, "/etcdserverpb.Maintenance/Defragment", "/maintenance/defragment"),
    Row<pb::HashRequest, pb::HashResponse>(kHash, kUnary, "/etcdserverpb.Maintenance/Hash",
                                           "/maintenance/hash"),
    Row<pb::HashKVRequest, pb::HashKVResponse>(kHashKV, kUnary, "/etcdserverpb.Maintenance/HashKV",
                                               "/maintenance/hashkv"),
    Row<pb::SnapshotRequest, pb::SnapshotResponse>(
        kSnapshot, kServerStream, "/etcdserverpb.Maintenance/Snapshot", "/maintenance/snapshot"),
    Row<pb::MoveLeaderRequest, pb::MoveLeaderResponse>(kMoveLeader, kUnary,
                                                       "/etcdserverpb.Maintenance/MoveLeader",
                                                       "/maintenance/transfer-leadership"),
    Row<pb::DowngradeRequest, pb::DowngradeResponse>(
        kDowngrade, kUnary, "/etcdserverpb.Maintenance/Downgrade", "/maintenance/downgrade"),
    Row<pb::AuthEnableRequest, pb::AuthEnableResponse>(
        kAuthEnable, kUnary, "/etcdserverpb.Auth/AuthEnable", "/auth/enable"),
    Row<pb::AuthDisableRequest, pb::AuthDisableResponse>(
        kAuthDisable, kUnary, "/etcdserverpb.Auth/AuthDisable", "/auth/disable"),
    Row<pb::AuthStatusRequest, pb::AuthStatusResponse>(
        kAuthStatus, kUnary, "/etcdserverpb.Auth/AuthStatus", "/auth/status"),
    Row<pb::AuthenticateRequest, pb::AuthenticateResponse>(
        kAuthenticate, kUnary, "/etcdserverpb.Auth/Authenticate", "/auth/authenticate"),
    Row<pb::AuthUserAddRequest, pb::AuthUserAddResponse>(
        kUserAdd, kUnary, "/etcdserverpb.Auth/UserAdd", "/auth/user/add"),
    Row<pb::AuthUserGetRequest, pb::AuthUserGetResponse>(
        kUserGet, kUnary, "/etcdserverpb.Auth/UserGet", "/auth/user/get"),
    Row<pb::AuthUserListRequest, pb::AuthUserListResponse>(
        kUserList, kUnary, "/etcdserverpb.Auth/UserList", "/auth/user/list"),
    Row<pb::AuthUserDeleteRequest, pb::AuthUserDeleteResponse>(
        kUserDelete, kUnary, "/etcdserverpb.Auth/UserDelete", "/auth/user/delete"),
    Row<pb::AuthUserChangePasswordRequest, pb::AuthUserChangePasswordResponse>(
        kUserChangePassword, kUnary, "/etcdserverpb.Auth/UserChangePassword",
        "/auth/user/changepw"),
    Row<pb::AuthUserGrantRoleRequest, pb::AuthUserGrantRoleResponse>(
        kUserGrantRole, kUnary, "/etcdserverpb.Auth/UserGrantRole", "/auth/user/grant"),
    Row<pb::AuthUserRevokeRoleRequest, pb::AuthUserRevokeRoleResponse>(
        kUserRevokeRole, kUnary, "/etcdserverpb.Auth/UserRevokeRole", "/auth/user/revoke"),
    Row<pb::AuthRoleAddRequest, pb::AuthRoleAddResponse>(
        kRoleAdd, kUnary, "/etcdserverpb.Auth/RoleAdd", "/auth/role/add"),
    Row<pb::AuthRoleGetRequest, pb::AuthRoleGetResponse>(
        kRoleGet, kUnary, "/etcdserverpb.Auth/RoleGet", "/auth/role/get"),
    Row<pb::AuthRoleListRequest, pb::AuthRoleListResponse>(
        kRoleList, kUnary, "/etcdserverpb.Auth/RoleList", "/auth/role/list"),
    Row<pb::AuthRoleDeleteRequest, pb::AuthRoleDeleteResponse>(
        kRoleDelete, kUnary, "/etcdserverpb.Auth/RoleDelete", "/auth/role/delete"),
    Row<pb::AuthRoleGrantPermissionRequest, pb::AuthRoleGrantPermissionResponse>(
        kRoleGrantPermission, kUnary, "/etcdserverpb.Auth/RoleGrantPermission", "/auth/role/grant"),
    Row<pb::AuthRoleRevokePermissionRequest, pb::AuthRoleRevokePermissionResponse>(
        kRoleRevokePermission, kUnary, "/etcdserverpb.Auth/RoleRevokePermission",
        "/auth/role/revoke"),
    Row<v3lockpb::LockRequest, v3lockpb::LockResponse>(kLock, kUnary, "/v3lockpb.Lock/Lock",
                                                       "/lock/lock"),
    Row<v3lockpb::UnlockRequest, v3lockpb::UnlockResponse>(kUnlock, kUnary, "/v3lockpb.Lock/Unlock",
                                                           "/lock/unlock"),
    Row<v3electionpb::CampaignRequest, v3electionpb::CampaignResponse>(
        kCampaign, kUnary, "/v3electionpb.Election/Campaign", "/election/campaign"),
    Row<v3electionpb::ProclaimRequest, v3electionpb::ProclaimResponse>(
        kProclaim, kUnary, "/v3electionpb.Election/Proclaim", "/election/proclaim"),
    Row<v3electionpb::LeaderRequest, v3electionpb::LeaderResponse>(
        kLeader, kUnary, "/v3electionpb.Election/Leader", "/election/leader"),
    Row<v3electionpb::LeaderRequest, v3electionpb::LeaderResponse>(
        kObserve, kServerStream, "/v3electionpb.Election/Observe", "/election/observe"),
    Row<v3electionpb::ResignRequest, v3electionpb::ResignResponse>(
        kResign, kUnary, "/v3electionpb.Election/Resign", "/election/resign"),
    Row<holdfastpb::HealthRequest, holdfastpb::HealthResponse>(kHealth, kUnary,
                                                               "/holdfastpb.Node/Health"),
    Row<holdfastpb::DescribeRequest, holdfastpb::DescribeResponse>(kDescribe, kUnary,
                                                                   "/holdfastpb.Node/Describe"),
    Row<holdfastpb::MetricsRequest, holdfastpb::MetricsResponse>(kMetrics, kUnary,
                                                                 "/holdfastpb.Node/Metrics"),
    Row<holdfastpb::FeedUp, holdfastpb::FeedDown>(kFeed, kBothStream, "/holdfastpb.Feed/Feed"),
    Row<holdfastpb::OpenSessionRequest, holdfastpb::OpenSessionResponse>(
        kOpenSession, kUnary, "/holdfastpb.Feed/OpenSession"),
    Row<holdfastpb::AuthInitRequest, holdfastpb::TokenResponse>(kAuthInit, kUnary,
                                                                "/holdfastpb.Access/AuthInit"),
    Row<holdfastpb::TenantAddRequest, holdfastpb::TenantAddResponse>(
        kTenantAdd, kUnary, "/holdfastpb.Access/TenantAdd"),
    Row<holdfastpb::TenantSetRequest, holdfastpb::TenantResponse>(kTenantSet, kUnary,
                                                                  "/holdfastpb.Access/TenantSet"),
    Row<holdfastpb::TenantGetRequest, holdfastpb::TenantResponse>(kTenantGet, kUnary,
                                                                  "/holdfastpb.Access/TenantGet"),
    Row<holdfastpb::TenantListRequest, holdfastpb::TenantListResponse>(
        kTenantList, kUnary, "/holdfastpb.Access/TenantList"),
    Row<holdfastpb::TenantRemoveRequest, holdfastpb::TenantRemoveResponse>(
        kTenantRemove, kUnary, "/holdfastpb.Access/TenantRemove"),
    Row<holdfastpb::TokenCreateRequest, holdfastpb::TokenResponse>(
        kTokenCreate, kUnary, "/holdfastpb.Access/TokenCreate"),
    Row<holdfastpb::TokenListRequest, holdfastpb::TokenListResponse>(
        kTokenList, kUnary, "/holdfastpb.Access/TokenList"),
    Row<holdfastpb::TokenRevokeRequest, holdfastpb::TokenRevokeResponse>(
        kTokenRevoke, kUnary, "/holdfastpb.Access/TokenRevoke"),
    Row<holdfastpb::ProxyGrantRequest, holdfastpb::ProxyGrantsResponse>(
        kProxyGrant, kUnary, "/holdfastpb.Access/ProxyGrant"),
    Row<holdfastpb::ProxyGrantRequest, holdfastpb::ProxyGrantsResponse>(
        kProxyRevoke, kUnary, "/holdfastpb.Access/ProxyRevoke"),
    Row<holdfastpb::ProxyGrantsRequest, holdfastpb::ProxyGrantsResponse>(
        kProxyGrants, kUnary, "/holdfastpb.Access/ProxyGrants"),
    Row<holdfastpb::ExplainRequest, holdfastpb::ExplainResponse>(kExplain, kUnary,
                                                                 "/holdfastpb.Access/Explain"),
    Row<holdfastpb::SurveyRequest, holdfastpb::SurveyResponse>(kSurvey, kUnary,
                                                               "/holdfastpb.Feed/Survey"),
    Row<holdfastpb::RelayRequest, holdfastpb::RelayResponse>(kRelay, kServerStream,
                                                             "/holdfastpb.Feed/Relay"),
    Row<holdfastpb::FetchRequest, holdfastpb::FetchResponse>(kFetch, kUnary,
                                                             "/holdfastpb.Feed/Fetch"),
    Row<holdfastpb::ResyncRequest, holdfastpb::ResyncResponse>(kResync, kUnary,
                                                               "/holdfastpb.Repair/Resync"),
    Row<holdfastpb::VerifyRequest, holdfastpb::VerifyResponse>(kVerify, kUnary,
                                                               "/holdfastpb.Repair/Verify"),
    Row<holdfastpb::ClusterInitRequest, holdfastpb::ClusterInitResponse>(
        kClusterInit, kUnary, "/holdfastpb.Repair/ClusterInit"),
    Row<holdfastpb::EventsRequest, holdfastpb::EventsResponse>(kEvents, kUnary,
                                                               "/holdfastpb.Node/Events"),
    Row<holdfastpb::ImportRequest, holdfastpb::ImportResponse>(kImport, kUnary,
                                                               "/holdfastpb.Migration/Import"),
};

constexpr bool InEnumOrder() {
  for (std::size_t i = 0; i < kMethods.size(); ++i) {
    if (static_cast<std::size_t>(kMethods[i].method) != i) return false;
  }
  return true;
}
static_assert(InEnumOrder());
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
}  // namespace holdfast
