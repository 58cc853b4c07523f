#include "proxy/upstream/etcd_health_checker.h"

namespace holdfast::proxy {
namespace {
constexpr Duration kStatusPeriod = 1s;
constexpr Duration kLeaderlessPeriod = 200ms;
constexpr Duration kMemberListPeriod = 30s;
}  // namespace

EtcdHealthChecker::EtcdHealthChecker(const Env& env, Service& member)
    : env_(env), member_(member), idle_stream_(Ask(Method::kLeaseKeepAlive)) {}

std::shared_ptr<UnaryCall> EtcdHealthChecker::Ask(Method method) {
  auto query = env_.NewCall(method, env_.anonymous);
  member_.Serve(query);
  return query;
}

Status EtcdHealthChecker::Turn(UpstreamStatus& server, UpstreamSelector& selector) {
  if (const Status& end = idle_stream_->status();
      !end.ok() && end.error().code == Code::kUnavailable) {
    return end;
  }
  if (status_ && status_->done()) {
    UpstreamStatus latest = server;
    HOLDFAST_TRY(ReadEtcdStatus(*std::exchange(status_, nullptr), latest));
    // A balancer can lead elsewhere without breaking the proxy's connection.
    if (server.cluster != ClusterId{} && latest.cluster != server.cluster) {
      return Error(Code::kUnavailable, "another cluster answers there");
    }
    server = std::move(latest);
    next_status_ = env_.Jittered(server.problem.empty() ? kStatusPeriod : kLeaderlessPeriod);
  }
  if (!status_ && env_.clock.Reached(next_status_)) {
    asked_ = env_.now();
    status_ = Ask(Method::kStatus);
  }
  if (member_list_ && member_list_->done()) {
    ReadEtcdMembers(*std::exchange(member_list_, nullptr), server);
    selector.Learn(server.member_urls);
    next_member_list_ = env_.Jittered(kMemberListPeriod);
  }
  if (!member_list_ && env_.clock.Reached(next_member_list_))
    member_list_ = Ask(Method::kMemberList);
  return {};
}
}  // namespace holdfast::proxy
