#include "proxy/report.h"

#include <fmt/core.h>

#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/api/samples.h"
#include "core/base/version.h"

namespace holdfast::proxy {
namespace {
using Answered = std::function<void(const Result<std::string_view>&)>;

// A call on behalf of `client`, which is cancelled with it.
CallPtr OnBehalfOf(const CallPtr& client, Method method, Answered answered) {
  CallInfo info = client->info();
  info.method = method;
  const auto answer = std::make_shared<std::string>();
  auto inner = std::make_shared<feed::LocalCall>(
      std::move(info), method == client->info().method ? client->request() : "",
      feed::LocalCall::Handlers{[answer](std::string_view message) { *answer = message; },
                                [answer, answered = std::move(answered)](const Status& status) {
                                  status.ok() ? answered(std::string_view(*answer))
                                              : answered(status.error());
                                }});
  client->Listen(std::make_shared<feed::Passer>(inner));
  return inner;
}

void ReplyHealth(Call& call, const Uplink& uplink, const std::string& problem) {
  holdfastpb::HealthResponse out;
  feed::ToWire(uplink.header(), *out.mutable_header());
  out.set_problem(problem);
  call.Reply(out.SerializeAsString());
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

void AnswerMetrics(Call& call, const Uplink& uplink, std::span<const Figure> figures) {
  holdfastpb::MetricsResponse out;
  feed::ToWire(uplink.header(), *out.mutable_header());
  Samples samples(out);
  for (const Figure& figure : figures) {
    const std::string name = fmt::format("holdfast_proxy_{}", figure.name);
    name.ends_with("_total") ? samples.Counter(name, figure.help, figure.value)
                             : samples.Gauge(name, figure.help, figure.value);
    // etcd's own proxy has these two.
    if (figure.name == "cache_hits_total" || figure.name == "cache_misses_total")
      samples.Counter(fmt::format("etcd_grpc_proxy_{}", figure.name), figure.help, figure.value);
  }
  call.Reply(out.SerializeAsString());
}

void AnswerMemberList(Call& call, const Context& context, const Uplink& uplink) {
  etcdserverpb::MemberListResponse out;
  feed::ToWire(uplink.header(), *out.mutable_header());
  etcdserverpb::Member& self = *out.add_members();
  // Clients look for the member that answered among those listed.
  self.set_id(Raw(uplink.header().member));
  self.set_name(context.options.name.empty() ? "proxy" : context.options.name);
  for (const std::string& url : context.options.advertise_urls) self.add_clienturls(url);
  call.Reply(out.SerializeAsString());
}

CallPtr AnswerHealth(const CallPtr& call, const Uplink& uplink) {
  const auto no_leader = [&uplink] { return "RAFT NO LEADER: " + uplink.Trouble(); };
  holdfastpb::HealthRequest request;
  if (const Status status = ParseMessage(call->request(), request); !status.ok()) {
    call->Finish(status);
  } else if (request.serializable() || uplink.etcd() != nullptr || !uplink.healthy()) {
    // Restarting a proxy for the cluster's fault would only lose its mirror.
    ReplyHealth(*call, uplink, request.serializable() || uplink.healthy() ? "" : no_leader());
  } else {
    return OnBehalfOf(call, Method::kHealth, [call, &uplink, no_leader](const auto& answer) {
      answer.ok() ? call->Reply(*answer) : ReplyHealth(*call, uplink, no_leader());
    });
  }
  return nullptr;
}

CallPtr AnswerDescribe(const CallPtr& call, const Context& context, const Uplink& uplink,
                       const feed::Server& feeds) {
  const bool etcd = uplink.upstream()->etcd;
  const auto describe = [=, &context, &uplink, &feeds](const Result<std::string_view>& answer) {
    if (!answer.ok()) return call->Finish(answer.error());
    holdfastpb::DescribeResponse out;
    const Status status = etcd ? DescribeEtcd(*answer, out) : ParseMessage(*answer, out);
    if (!status.ok()) return call->Finish(status);
    holdfastpb::ProxyView& self = *out.add_through();
    self.set_name(context.options.name);
    self.set_zone(context.options.zone);
    self.set_version(std::string(kVersion));
    self.set_address(uplink.upstream()->url.ToString());
    if (!etcd) {
      self.set_lag(
          std::max<std::int64_t>(Revision(out.header().revision()) - uplink.header().revision, 0));
    }
    // An upstream that does not list this very proxy is keeping the list from this caller.
    if (const int listed = out.proxies_size(); listed > 0) {
      feeds.Describe(out);
      for (int i = listed; i < out.proxies_size(); ++i)
        out.mutable_proxies(i)->set_upstream(context.options.name);
    }
    if (!uplink.healthy()) out.add_warnings("the proxy is out of touch: " + uplink.Trouble());
    call->Reply(out.SerializeAsString());
  };
  return OnBehalfOf(call, etcd ? Method::kStatus : Method::kDescribe, describe);
}
}  // namespace holdfast::proxy
