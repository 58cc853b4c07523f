#include "tests/sim/workload/auth_clients.h"

#include <fmt/core.h>

#include <utility>

#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/watch.pb.h"
#include "core/api/tenant.pb.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

namespace {
constexpr std::string_view kAnonymous = "anonymous caller denied";
constexpr std::string_view kTenant = "tenant denied";
constexpr std::string_view kRevoked = "revoked token denied";

std::string ReadOfAll(bool serializable) {
  pb::RangeRequest range;
  range.set_key("k");
  range.set_range_end("l");
  range.set_serializable(serializable);
  return range.SerializeAsString();
}

std::string ForbiddenPut() {
  pb::PutRequest put;
  put.set_key("k0");
  put.set_value("forbidden");
  return put.SerializeAsString();
}
}  // namespace

std::optional<TenantAccount> EnableAuth(Cluster& cluster) {
  Host& leader = cluster.host(cluster.leader().value_or(0));
  const Result<std::string> root = cluster.Await(leader, Method::kAuthInit, "");
  if (!root.ok()) return std::nullopt;
  cluster.root = WithToken(Parse<holdfastpb::TokenResponse>(*root).token());

  const TenantQuota quota{"k:tenant/", 4, 220};
  holdfastpb::TenantAddRequest request;
  request.set_name("tenant");
  request.set_prefix(quota.prefix);
  request.mutable_settings()->set_max_keys(quota.max_keys);
  request.mutable_settings()->set_max_bytes(quota.max_bytes);
  const Result<std::string> added =
      cluster.Await(leader, Method::kTenantAdd, request.SerializeAsString());
  if (!added.ok()) return std::nullopt;
  // The commit index reaches the disks with the next entry, which an idle leader adds within 2 s.
  cluster.scheduler.RunFor(2500ms);
  return TenantAccount{WithToken(Parse<holdfastpb::TenantAddResponse>(*added).token()), quota};
}

UnauthorizedClients::UnauthorizedClients(Cluster& cluster, Clients& clients, CredentialsPtr tenant)
    : cluster_(cluster),
      random_(cluster.scheduler.random),
      clients_(clients),
      tenant_(std::move(tenant)) {
  CallAtRandom();
  CycleRootToken();
}

void UnauthorizedClients::Report(Method method, std::string_view who) {
  cluster_.scheduler.Violation(
      fmt::format("an unauthorized {} was served; expected: {}", ActionName(method), who));
}

void UnauthorizedClients::Expect(Method method, const std::string& request,
                                 const CredentialsPtr& caller, std::string_view who) {
  clients_.Open(
      clients_.Pick(), method, request, [=, this](const std::string&) { Report(method, who); },
      [=, this](const Status& status) {
        // Only the leader, past all checks of rights, can say that a member does not exist.
        if (status.ok() || status.error() == errors::kMemberNotFound) return Report(method, who);
        if (status.error() == errors::kPermissionDenied || status.error() == errors::kUserEmpty ||
            status.error() == errors::kInvalidToken) {
          cluster_.scheduler.Count(who);
        }
      },
      caller);
}

void UnauthorizedClients::ChangeMembership(const CredentialsPtr& caller, std::string_view who) {
  if (random_.Percent(70)) {
    pb::MemberRemoveRequest request;
    request.set_id(1);
    return Expect(Method::kMemberRemove, request.SerializeAsString(), caller, who);
  }
  pb::MemberAddRequest request;
  request.add_peerurls("http://stranger:2380");
  Expect(Method::kMemberAdd, request.SerializeAsString(), caller, who);
}

void UnauthorizedClients::Watch(const CredentialsPtr& caller, std::string_view who) {
  pb::WatchRequest request;
  request.mutable_create_request()->set_key("k");
  request.mutable_create_request()->set_range_end("l");
  clients_.Open(
      clients_.Pick(), Method::kWatch, request.SerializeAsString(),
      [this, who](const std::string& message) {
        if (!Parse<pb::WatchResponse>(message).canceled()) Report(Method::kWatch, who);
      },
      nullptr, caller);
}

void UnauthorizedClients::CallAtRandom() {
  const bool tenant = random_.Percent(30);
  const CredentialsPtr& caller = tenant ? tenant_ : anonymous_;
  const std::string_view who = tenant ? kTenant : kAnonymous;
  const std::uint64_t choice = random_.Below(6);
  if (choice < 2) Expect(Method::kRange, ReadOfAll(/*serializable=*/choice == 0), caller, who);
  if (choice == 2) Expect(Method::kPut, ForbiddenPut(), caller, who);
  if (choice == 3) Expect(Method::kSnapshot, "", caller, who);
  if (choice == 4) Watch(caller, who);
  if (choice == 5) ChangeMembership(caller, who);
  clients_.After(random_.Between(0ms, 80ms), [this] { CallAtRandom(); });
}

// A member that lags may still honour the token for a serializable read, but for nothing that is
// linearizable.
void UnauthorizedClients::CycleRootToken() {
  holdfastpb::TokenCreateRequest create;
  create.set_user("root");
  clients_.Ask(
      clients_.Pick(), Method::kTokenCreate, create.SerializeAsString(), [this](const auto& made) {
        if (!made.ok() || clients_.stopped) return;
        const auto token = Parse<holdfastpb::TokenResponse>(*made);
        holdfastpb::TokenRevokeRequest revoke;
        revoke.set_user("root");
        revoke.set_token_id(token.token_id());
        clients_.Ask(clients_.Pick(), Method::kTokenRevoke, revoke.SerializeAsString(),
                     [this, caller = WithToken(token.token())](const auto& revoked) {
                       if (!revoked.ok()) return;
                       for (int i = 0; i < 3; ++i) ChangeMembership(caller, kRevoked);
                       Expect(Method::kRange, ReadOfAll(/*serializable=*/false), caller, kRevoked);
                       Expect(Method::kPut, ForbiddenPut(), caller, kRevoked);
                     });
      });
  clients_.After(random_.Between(0ms, 1500ms), [this] { CycleRootToken(); });
}
}  // namespace holdfast::sim
