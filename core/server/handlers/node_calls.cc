#include <algorithm>

#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/api/reports/findings.h"
#include "core/api/reports/samples.h"
#include "core/base/version.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/diagnosis.h"
#include "core/server/handlers/sliced_answer.h"
#include "core/server/handlers/top_calls.h"
#include "core/server/handlers/viewer.h"
#include "core/state/controllers/space_quota.h"
#include "core/state/machine/kv_state_machine.h"
#include "core/state/store/tenant_quota.h"
#include "core/usage/heavy_users.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

void AnswerHealth(const LocalMember& member, Call& call, std::string problem) {
  hf::HealthResponse response;
  response.set_problem(std::move(problem));
  if (MayAnswer(member.state(), Method::kDescribe)) {
    for (const std::string& alarm : RaisedAlarms(member.store)) response.add_alarms(alarm);
  }
  member.Reply(call, response.SerializeAsString());
}

// How much of their quotas the tenants use, found in slices.
class QuotaSurvey {
 public:
  struct Pressure {
    double fullest = 0;
    std::size_t nearly_full = 0;
  };

  // Returns whether that was the last slice.
  bool Step(const Store& store) {
    const ByName<Tenant>& tenants = store.access.tables().tenants;
    std::size_t budget = kTenantsPerSlice;
    for (auto next = tenants.lower_bound(next_name_); next != tenants.end(); ++next) {
      const auto& [name, tenant] = *next;
      if (budget-- == 0) {
        next_name_ = name;
        return false;
      }
      const Quotas& quotas = tenant.quotas;
      if (quotas.max_leases > 0)
        Add({name, "leases", store.leases.OwnedBy(name), quotas.max_leases});
      if (quotas.max_bytes == 0 && quotas.max_keys == 0) continue;
      const Totals used = UsageOf(store, tenant);
      if (quotas.max_bytes > 0) Add({name, "bytes", used.bytes, quotas.max_bytes});
      if (quotas.max_keys > 0) Add({name, "keys", used.keys, quotas.max_keys});
    }
    return true;
  }

  [[nodiscard]] const std::map<std::string_view, Pressure>& by_resource() const {
    return by_resource_;
  }
  [[nodiscard]] const std::vector<QuotaUse>& nearly_full() const { return nearly_full_; }

 private:
  static constexpr std::size_t kTenantsPerSlice = 512;

  void Add(QuotaUse use) {
    Pressure& pressure = by_resource_[use.resource];
    pressure.fullest = std::max(pressure.fullest, use.ratio());
    if (!use.nearly_full()) return;
    ++pressure.nearly_full;
    nearly_full_.push_back(std::move(use));
  }

  std::string next_name_;
  std::map<std::string_view, Pressure> by_resource_{{"bytes", {}}, {"keys", {}}, {"leases", {}}};
  std::vector<QuotaUse> nearly_full_;
};

hf::DescribeResponse DescribeOwnState(const LocalMember& member) {
  const MemberStatus& member_status = member.consensus.status();
  hf::DescribeResponse response;
  response.set_version(std::string(kVersion));
  response.set_leader(Raw(member_status.leader));
  response.set_committed_index(Raw(member_status.committed));
  response.set_applied_index(Raw(member_status.applied));
  response.set_compacted_revision(Raw(member.store.keys->compacted()));
  response.set_state_bytes(member.store.bytes());
  response.set_quota_bytes(std::max<std::int64_t>(member.options.quota_bytes, 0));
  response.set_auth_enabled(member.store.access.tables().enabled);
  for (const std::string& alarm : RaisedAlarms(member.store)) response.add_alarms(alarm);
  if (member.store.importing) {
    const std::string problem = "an import from etcd is unfinished, so writes are refused";
    response.add_warnings(problem);
    *response.add_findings() =
        MakeFinding(Severity::kWarning, "importing", problem,
                    "If `holdfast import` has stopped, run it again: it resumes where it was.");
  }
  return response;
}

// The proxies are a list of other users' hosts, and the cause of a repair may name a key.
void RedactForNonRoot(hf::DescribeResponse& response) {
  response.clear_proxies();
  for (hf::MemberView& member : *response.mutable_members()) {
    member.clear_proxies();
    if (member.repairs() > 0) member.set_last_repair("(only root may see the cause)");
  }
}

std::string DescribeFor(const LocalMember& member, const Principal& principal, const Identity& who,
                        const QuotaSurvey& survey, const hf::TopResponse& top) {
  hf::DescribeResponse response = DescribeOwnState(member);
  for (hf::Finding& finding : FindHeavyUsers(top)) *response.add_findings() = std::move(finding);
  member.consensus.Describe(response);
  member.consensus.DescribePeerStatus(response);
  *response.mutable_viewer() = DescribeViewer(member, principal, who);

  if (!who.root) RedactForNonRoot(response);
  const SpaceQuota quota{member.options.quota_bytes, member.options.compact_when_full};
  Diagnose(quota.KeptBytes(member.store),
           who.root ? std::span(survey.nearly_full()) : std::span<const QuotaUse>(), response);
  return response.SerializeAsString();
}

// Anybody may read these, so they say how full the fullest is, and never who.
void MeasureTenants(const Store& store, const QuotaSurvey& survey, Samples& samples) {
  samples.Gauge("holdfast_tenants", "Tenants.", store.access.tables().tenants.size());
  for (const auto& [resource, pressure] : survey.by_resource()) {
    samples.Gauge("holdfast_tenants_fullest_ratio", "The largest share of a quota that is in use.",
                  pressure.fullest, {{"resource", resource}});
    samples.Gauge("holdfast_tenants_near_quota", "Tenants that use 90% of their quota, or more.",
                  pressure.nearly_full, {{"resource", resource}});
  }
}

std::string MeasureMember(const LocalMember& member, const WatchHub::Counts& watches,
                          std::size_t feeds, const QuotaSurvey& survey) {
  const Store& store = member.store;
  const Totals& keys = store.keys->tree().totals();
  hf::MetricsResponse response;
  Samples samples(response);
  samples.Gauge("etcd_server_version", "The version of etcd whose API is served.", 1,
                {{"server_version", kEtcdVersion}});
  samples.Gauge(
      "etcd_cluster_version", "The same, for the cluster.", 1,
      {{"cluster_version", kEtcdClusterVersion.substr(0, kEtcdClusterVersion.rfind('.'))}});
  samples.Gauge("etcd_mvcc_db_total_size_in_bytes", "Memory that the quota counts.", store.bytes());
  samples.Gauge("etcd_mvcc_db_total_size_in_use_in_bytes", "The same, as nothing is fragmented.",
                store.bytes());
  const SpaceQuota quota{member.options.quota_bytes, member.options.compact_when_full};
  samples.Gauge("holdfast_state_kept_bytes", "The same, less the history that writes may drop.",
                quota.KeptBytes(store));
  samples.Gauge("etcd_server_quota_backend_bytes", "The quota.", member.options.quota_bytes);
  samples.Gauge("etcd_debugging_mvcc_keys_total", "Keys that exist now.", keys.keys);
  samples.Gauge("etcd_debugging_mvcc_current_revision", "The newest revision.",
                Raw(store.keys->revision()));
  samples.Gauge("etcd_debugging_mvcc_compact_revision", "The oldest revision.",
                Raw(store.keys->compacted()));
  samples.Gauge("etcd_debugging_mvcc_watch_stream_total", "Open watch streams.", watches.streams);
  samples.Gauge("etcd_debugging_mvcc_watcher_total", "Open watches.", watches.watches);
  samples.Gauge("etcd_debugging_mvcc_slow_watcher_total", "Watches that are behind.",
                watches.behind);
  samples.Counter("etcd_debugging_mvcc_events_total", "Events sent.", watches.events_sent);
  samples.Gauge("etcd_debugging_auth_revision", "The auth revision.",
                store.access.tables().revision);
  samples.Gauge("holdfast_history_bytes", "Memory that compaction would free.", keys.history());
  samples.Gauge("holdfast_leases", "Leases.", store.leases.all().size());
  samples.Gauge("holdfast_sessions", "Sessions of proxies.", store.sessions.size());
  samples.Gauge("holdfast_feeds", "Proxies whose feeds end at this member.", feeds);
  samples.Counter("holdfast_slow_requests_total", "Calls that were slow, logged or not.",
                  member.usage->ledger->slow_calls());
  for (const Alarm alarm : {Alarm::kNoSpace, Alarm::kCorrupt}) {
    samples.Gauge("holdfast_alarm", "Whether the alarm is raised.", store.Alarmed(alarm),
                  {{"alarm", AlarmName(alarm)}});
  }
  MeasureTenants(store, survey, samples);
  member.consensus.Measure(response);
  return response.SerializeAsString();
}
}  // namespace

void ServeHealth(LocalMember& member, const CallPtr& call) {
  hf::HealthRequest request;
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(call->request(), request));
  const MemberStatus& member_status = member.consensus.status();
  if (member.damaged()) return AnswerHealth(member, *call, std::string(kStateDamaged));
  // This is the liveness probe. A restart would not help a member that is catching up or fenced.
  if (request.serializable()) return AnswerHealth(member, *call, {});
  if (member_status.leader == kNoMember && MayAnswer(member_status.state, Method::kRange)) {
    return AnswerHealth(member, *call, "RAFT NO LEADER");
  }
  if (member_status.state != MemberState::kServing)
    return AnswerHealth(member, *call, member.problem());
  member.consensus.ReadIndex([&member, call](const Status& status) {
    if (status.ok() && member.state() != MemberState::kServing) {
      return AnswerHealth(member, *call, member.problem());
    }
    AnswerHealth(member, *call, status.ok() ? "" : "RANGE ERROR:" + status.error().message);
  });
}

void ServeDescribe(HandlerContext& context, const Request& request) {
  struct Gathered {
    int awaited = 2;
    IdentityPtr viewer;
    hf::TopResponse top;  // As `viewer` may see it.
  };
  const auto gathered = std::make_shared<Gathered>();
  gathered->viewer = request.caller->identity;
  // The member may hear from a leader during this wait, and learn that auth is on.
  auto answer = [&context, gathered, waiting = request]() mutable {
    if (--gathered->awaited > 0 || !context.authorizer.Review(waiting)) return;
    AnswerInSlices(
        context, waiting,
        [&member = context.member, caller = waiting.caller, gathered, survey = QuotaSurvey()](
            const Identity& who, AnswerParts& parts) mutable -> Result<bool> {
          if (who.root && !survey.Step(member.store)) return false;
          if (who != *gathered->viewer) gathered->top.Clear();
          parts.push_back(DescribeFor(member, caller->principal, who, survey, gathered->top));
          return true;
        });
  };
  context.member.consensus.CollectPeerStatus(answer);
  hf::TopRequest ask;
  ask.set_within_us(kHeavyUseWindow.count());
  CollectTop(context.member, gathered->viewer, std::move(ask),
             [gathered, answer](Result<hf::TopResponse> top) mutable {
               if (top.ok()) gathered->top = std::move(*top);
               answer();
             });
}

void ServeEvents(HandlerContext& context, const Request& request) {
  hf::EventsRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  hf::EventsResponse response;
  context.member.consensus.ListEvents(ask, response);
  context.member.Reply(*request.call, response.SerializeAsString());
}

void ServeMetrics(HandlerContext& context, const WatchHub::Counts& watches, std::size_t feeds,
                  CallPtr call) {
  // Anybody may ask, so the member asks for them.
  const Access& access = context.member.store.access;
  auto caller = std::make_shared<const Caller>(
      Caller{MemberPrincipal(), access.Identify(MemberPrincipal()).value()});
  AnswerInSlices(context, {std::move(call), std::move(caller), access.generation()},
                 [&member = context.member, watches, feeds, survey = QuotaSurvey()](
                     const Identity& /*who*/, AnswerParts& parts) mutable -> Result<bool> {
                   if (!survey.Step(member.store)) return false;
                   parts.push_back(MeasureMember(member, watches, feeds, survey));
                   return true;
                 });
}
}  // namespace holdfast
