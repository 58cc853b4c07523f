#include "proxy/service/status_calls.h"

#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/api/reports/findings.h"
#include "core/api/reports/tls_view.h"
#include "core/base/version.h"

namespace holdfast::proxy {
namespace {
using Answered = std::function<void(const Result<std::string_view>&)>;

// A call on behalf of `client`, which is cancelled with it.
CallPtr OnBehalfOf(const CallPtr& client, Method method, Answered answered) {
  CallInfo info = client->info();
  info.method = method;
  const auto answer = std::make_shared<std::string>();
  auto inner = std::make_shared<LocalCall>(
      std::move(info), method == client->info().method ? client->request() : "",
      LocalCall::Handlers{[answer](std::string_view message) { *answer = message; },
                          [answer, answered = std::move(answered)](const Status& status) {
                            status.ok() ? answered(std::string_view(*answer))
                                        : answered(status.error());
                          }});
  client->Listen(std::make_shared<ForwardingListener>(inner));
  return inner;
}

void ReplyHealth(Call& call, const UpstreamConnection& upstream, const std::string& problem) {
  holdfastpb::HealthResponse out;
  feed::ToWire(upstream.header(), *out.mutable_header());
  out.set_problem(problem);
  call.Reply(out.SerializeAsString());
}

// For a proxy that the member has not judged, as it does not know of it or may not name it.
void AddTlsFindings(const holdfastpb::ProxyView& proxy, holdfastpb::DescribeResponse& out) {
  constexpr int kMaxFindings = 100;
  for (holdfastpb::Finding& finding :
       FindTlsProblems("proxy " + Quoted(proxy.name()), proxy.tls())) {
    if (out.findings_size() < kMaxFindings) *out.add_findings() = std::move(finding);
  }
}

Status DescribeEtcd(std::string_view answer, holdfastpb::DescribeResponse& out) {
  etcdserverpb::StatusResponse status;
  HOLDFAST_TRY(ParseMessage(answer, status));
  *out.mutable_header() = status.header();
  out.set_version("etcd " + status.version());
  out.set_leader(status.leader());
  out.set_committed_index(status.raftindex());
  out.set_applied_index(status.raftappliedindex());
  out.set_state_bytes(status.dbsize());
  *out.mutable_warnings() = status.errors();
  return {};
}
}  // namespace

void AnswerMemberList(Call& call, const Env& env, const UpstreamConnection& upstream) {
  etcdserverpb::MemberListResponse out;
  feed::ToWire(upstream.header(), *out.mutable_header());
  etcdserverpb::Member& self = *out.add_members();
  // Clients look for the member that answered among those listed.
  self.set_id(Raw(upstream.header().member));
  self.set_name(env.options.name.empty() ? "proxy" : env.options.name);
  for (const std::string& url : env.options.advertise_urls) self.add_clienturls(url);
  call.Reply(out.SerializeAsString());
}

CallPtr AnswerHealth(const CallPtr& call, const UpstreamConnection& upstream) {
  const auto no_leader = [&upstream] { return "RAFT NO LEADER: " + upstream.DescribeProblem(); };
  holdfastpb::HealthRequest request;
  if (const Status status = ParseMessage(call->request(), request); !status.ok()) {
    call->Finish(status);
  } else if (request.serializable() || upstream.etcd() != nullptr || !upstream.healthy()) {
    // Restarting a proxy for the cluster's fault would only lose its cache.
    ReplyHealth(*call, upstream, request.serializable() || upstream.healthy() ? "" : no_leader());
  } else {
    return OnBehalfOf(call, Method::kHealth, [call, &upstream, no_leader](const auto& answer) {
      answer.ok() ? call->Reply(*answer) : ReplyHealth(*call, upstream, no_leader());
    });
  }
  return nullptr;
}

CallPtr AnswerDescribe(const CallPtr& call, const Env& env, const UpstreamConnection& upstream,
                       const feed::Server& feeds) {
  const bool etcd = upstream.server()->etcd;
  const auto describe = [=, &env, &upstream, &feeds](const Result<std::string_view>& answer) {
    if (!answer.ok()) return call->Finish(answer.error());
    holdfastpb::DescribeResponse out;
    const Status status = etcd ? DescribeEtcd(*answer, out) : ParseMessage(*answer, out);
    if (!status.ok()) return call->Finish(status);
    holdfastpb::ProxyView& self = *out.add_through();
    self.set_name(env.options.name);
    self.set_zone(env.options.zone);
    self.set_version(std::string(kVersion));
    self.set_address(upstream.server()->url.ToString());
    if (env.tls != nullptr) *self.mutable_tls() = *env.tls;
    if (!etcd) {
      self.set_lag(std::max<std::int64_t>(
          Revision(out.header().revision()) - upstream.header().revision, 0));
    }
    // An empty list means that the upstream hides its proxies from this caller.
    if (const int listed = out.proxies_size(); listed > 0) {
      feeds.Describe(out);
      for (int i = listed; i < out.proxies_size(); ++i) {
        out.mutable_proxies(i)->set_upstream(env.options.name);
        AddTlsFindings(out.proxies(i), out);
      }
    } else {
      AddTlsFindings(self, out);
    }
    SortFindings(out);
    if (!upstream.healthy())
      out.add_warnings("the proxy is out of touch: " + upstream.DescribeProblem());
    call->Reply(out.SerializeAsString());
  };
  return OnBehalfOf(call, etcd ? Method::kStatus : Method::kDescribe, describe);
}
}  // namespace holdfast::proxy
