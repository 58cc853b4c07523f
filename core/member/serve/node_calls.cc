#include "core/member/serve/node_calls.h"

#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/base/version.h"

namespace holdfast {
namespace {
namespace pb = holdfastpb;

template <typename Response>
void ListAlarms(const Store& store, Response& out) {
  for (const Alarm alarm : {Alarm::kNoSpace, Alarm::kCorrupt}) {
    if (store.Alarmed(alarm)) out.add_alarms(std::string(AlarmName(alarm)));
  }
}

void TellHealth(const Serving& serving, Call& call, std::string problem) {
  pb::HealthResponse response;
  response.set_problem(std::move(problem));
  ListAlarms(serving.store, response);
  serving.Reply(call, response.SerializeAsString());
}
}  // namespace

void ServeHealth(Serving& serving, const CallPtr& call) {
  pb::HealthRequest request;
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(call->request(), request));
  const Standing& standing = serving.consensus.standing();
  if (serving.distrusted()) return TellHealth(serving, *call, std::string(kDistrusted));
  if (request.serializable()) return TellHealth(serving, *call, {});
  if (standing.leader == kNoMember) return TellHealth(serving, *call, "RAFT NO LEADER");
  if (standing.unfit) return TellHealth(serving, *call, *standing.unfit);
  serving.consensus.Barrier([&serving, call](const Status& status) {
    TellHealth(serving, *call, status.ok() ? "" : "RANGE ERROR:" + status.error().message);
  });
}

void ServeDescribe(const Serving& serving, const FeedServer& feeds, const Request& request) {
  const Standing& standing = serving.consensus.standing();
  pb::DescribeResponse response;
  response.set_version(std::string(kVersion));
  response.set_leader(Raw(standing.leader));
  response.set_committed_index(Raw(standing.committed));
  response.set_applied_index(Raw(standing.applied));
  response.set_compacted_revision(Raw(serving.store.keys->compacted()));
  response.set_state_bytes(serving.store.bytes());
  response.set_quota_bytes(std::max<std::int64_t>(serving.options.quota_bytes, 0));
  response.set_auth_enabled(serving.store.access.tables().enabled);
  ListAlarms(serving.store, response);
  serving.consensus.Describe(response);
  // The proxies are a list of other users' hosts.
  if (request.who().root) feeds.Describe(response);
  serving.Reply(*request.call, response.SerializeAsString());
}

void ServeMetrics(const Serving& serving, const WatchHub::Counts& watches, std::size_t feeds,
                  Call& call) {
  const Store& store = serving.store;
  const Totals& keys = store.keys->tree().totals();
  pb::MetricsResponse response;
  const auto add = [&](const char* name, const char* help, auto value) -> pb::Sample& {
    pb::Sample& sample = *response.add_samples();
    sample.set_name(name);
    sample.set_help(help);
    sample.set_value(static_cast<double>(value));
    return sample;
  };
  add("etcd_mvcc_db_total_size_in_bytes", "Memory that the quota counts.", store.bytes());
  add("etcd_mvcc_db_total_size_in_use_in_bytes", "The same, as nothing is fragmented.",
      store.bytes());
  add("etcd_server_quota_backend_bytes", "The quota.", serving.options.quota_bytes);
  add("etcd_debugging_mvcc_keys_total", "Keys that exist now.", keys.keys);
  add("etcd_debugging_mvcc_current_revision", "The newest revision.", Raw(store.keys->revision()));
  add("etcd_debugging_mvcc_compact_revision", "The oldest revision.", Raw(store.keys->compacted()));
  add("etcd_debugging_mvcc_watch_stream_total", "Open watch streams.", watches.streams);
  add("etcd_debugging_mvcc_watcher_total", "Open watches.", watches.watches);
  add("etcd_debugging_mvcc_slow_watcher_total", "Watches that are behind.", watches.behind);
  add("etcd_debugging_mvcc_events_total", "Events sent.", watches.events_sent).set_counter(true);
  add("etcd_debugging_auth_revision", "The auth revision.", store.access.tables().revision);
  add("holdfast_history_bytes", "Memory that compaction would free.", keys.history());
  add("holdfast_leases", "Leases.", store.leases.all().size());
  add("holdfast_sessions", "Sessions of proxies.", store.sessions.size());
  add("holdfast_tenants", "Tenants.", store.access.tables().tenants.size());
  add("holdfast_feeds", "Proxies whose feeds end at this member.", feeds);
  serving.consensus.Measure(response);
  serving.Reply(call, response.SerializeAsString());
}
}  // namespace holdfast
