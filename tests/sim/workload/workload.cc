#include "tests/sim/workload/workload.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

namespace {
Ledger PresentHistory(Cluster& cluster) {
  Host* newest = nullptr;
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    Host& host = cluster.host(i);
    if (!host.view() || cluster.InOtherCluster(host)) continue;
    if (newest == nullptr || host.store().keys->revision() > newest->store().keys->revision())
      newest = &host;
  }
  Ledger history;
  if (newest != nullptr) {
    history.StartFrom(Raw(newest->store().keys->revision()), KeysOf(*newest),
                      cluster.scheduler.now());
  }
  return history;
}

KvRules RulesFor(Cluster& cluster, const Workload::Options& options, const Ledger& history) {
  KvRules rules;
  rules.own_keys = {"k0", "k;"};
  rules.own_revisions = history.revision();
  if (options.tenant) rules.quota = options.tenant->quota;
  rules.short_of_space = cluster.host(0).frontend.quota_bytes != ServerOptions().quota_bytes;
  return rules;
}
}  // namespace

Workload::Workload(Cluster& cluster, Options options)
    : cluster_(cluster),
      random_(cluster.scheduler.random),
      options_(std::move(options)),
      history_(options_.history ? *options_.history : PresentHistory(cluster)),
      rules_(RulesFor(cluster, options_, history_)) {
  cluster.observers.emplace_back([this](Host& host) {
    if (!clients_.gone) recorder_.AfterTurn(host);
  });
  if (options_.tenant) unauthorized_.emplace(cluster, clients_, options_.tenant->credentials);
  if (options_.admin) admin_.emplace(cluster, clients_, history_);
  if (!options_.puts_only) MaintainWatchers();
  SendNext();
}

Workload::~Workload() {
  for (Watcher& watcher : watchers_) watcher.Close();
}

const Backup* Workload::last_backup() const {
  return admin_ && admin_->last_backup() ? &*admin_->last_backup() : nullptr;
}

void Workload::Report(const Problem& problem) {
  if (problem) cluster_.scheduler.Violation(*problem);
}

void Workload::SendNext() {
  if (options_.puts_only) {
    clients_.Submit(clients_.Pick(), requests_.Put());
    return clients_.After(options_.interval, [this] { SendNext(); });
  }
  const std::uint64_t choice = random_.Below(100);
  if (choice < 2) {
    leases_.HoldKey(requests_.AnyKey());
  } else if (choice < 3 && !rules_.short_of_space) {
    Compact();
  } else if (choice < 4 && options_.locks) {
    leases_.TakeLock();
  } else if (choice < 25 && options_.tenant) {
    SendKv(tenant_requests_, options_.tenant->credentials);
  } else {
    SendKv(requests_, cluster_.root);
  }
  // Bursts make requests overlap.
  clients_.After(random_.Between(0us, random_.Percent(60) ? 1ms : 5 * options_.interval),
                 [this] { SendNext(); });
}

void Workload::SendKv(KvRequests& requests, const CredentialsPtr& caller) {
  const auto send = [&](std::string_view kind, pb::TxnRequest request) {
    const auto count = [this, kind](const Operation& op) {
      Scheduler& scheduler = cluster_.scheduler;
      if (op.read_only ? !op.answer.keys.empty() : op.answer.wrote) scheduler.Count(kind);
      if (op.error && *op.error == errors::kOverQuota) scheduler.Count("tenant over its quota");
      if (op.error && *op.error == errors::kCompacted)
        scheduler.Count(rules_.short_of_space ? "history dropped for space"
                                              : "read of compacted history");
    };
    clients_.Submit(clients_.Pick(), std::move(request), count, caller);
  };
  const std::uint64_t choice = random_.Below(100);
  if (options_.transactions) {
    if (choice < 6) return send("multi-key transaction", requests.Txn(/*nested=*/false));
    if (choice < 10) return send("nested transaction", requests.Txn(/*nested=*/true));
    if (choice < 12) return send("range delete", requests.Delete(/*range=*/true));
  }
  if (choice < 35) return send("put", requests.Put());
  if (choice < 45) return send("compare-and-swap", requests.CompareAndSwap());
  if (choice < 49) return send("delete", requests.Delete(/*range=*/false));
  if (choice < 60 && options_.past_reads) return send("past read", requests.PastRead());
  send("read", requests.Read());
}

void Workload::Compact() {
  const std::int64_t revision =
      std::max<std::int64_t>(1, history_.revision() - static_cast<std::int64_t>(random_.Below(60)));
  rules_.highest_compaction = std::max(rules_.highest_compaction, revision);
  pb::CompactionRequest request;
  request.set_revision(revision);
  request.set_physical(random_.Percent(30));
  clients_.Ask(clients_.Pick(), Method::kCompact, request.SerializeAsString(),
               [this, revision](const Result<std::string>& answer) {
                 if (!answer.ok()) return;
                 clients_.compacted = std::max(clients_.compacted, revision);
                 cluster_.scheduler.Count("compaction");
               });
}

void Workload::MaintainWatchers() {
  if (std::ranges::count(watchers_, false, &Watcher::compacted) < 3) {
    const auto ahead = static_cast<std::int64_t>(random_.Below(12)) - 6;
    watchers_.emplace_back(cluster_.scheduler, random_.Percent(50) ? "" : "k0",
                           std::max(history_.base() + 1, history_.revision() + ahead));
  }
  for (Watcher& watcher : watchers_) {
    if (watcher.compacted) continue;
    if (!watcher.connected() || random_.Percent(3)) watcher.Connect(clients_.Pick(), cluster_.root);
    if (random_.Percent(25)) watcher.RequestProgress();
  }
  clients_.After(100ms, [this] { MaintainWatchers(); });
}

void Workload::CheckRecovery() {
  Scheduler& scheduler = cluster_.scheduler;
  if (!cluster_.Settle(120s)) return scheduler.Violation("the cluster did not recover");
  scheduler.RunUntil([this] { return clients_.idle(); }, options_.timeout);
  // A wrong state that was copied before it was found leaves no majority to go by. The cluster must
  // then raise the alarm, which is all that it can do.
  if (!cluster_.invariants.compare_digests && cluster_.leader() &&
      cluster_.host(*cluster_.leader()).store().Alarmed(Alarm::kCorrupt)) {
    return scheduler.Count("corrupt alarm");
  }
  const auto no_key_is_leased = [this, checked = std::int64_t{0}]() mutable {
    return std::exchange(checked, history_.revision()) != history_.revision() &&
           std::ranges::all_of(history_.Range(rules_.own_keys, history_.revision()),
                               [](const Version& key) { return key.lease == 0; });
  };
  if (!scheduler.RunUntil(no_key_is_leased, 30s)) scheduler.Violation("a lease never ends");

  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (!cluster_.Votes(i)) continue;
    pb::TxnRequest read;
    pb::RangeRequest& range = *read.add_success()->mutable_request_range();
    range.set_key(rules_.own_keys.begin);
    range.set_range_end(rules_.own_keys.end);
    clients_.Submit(cluster_.host(i), std::move(read));
    const std::size_t index = operations().size() - 1;
    if (!scheduler.RunUntil([&] { return operations()[index].end == Operation::End::kDone; },
                            options_.timeout)) {
      scheduler.Violation(cluster_.host(i).options.name + " serves no read after the faults");
    }
  }
  scheduler.RunFor(500ms);
  cluster_.Settle();
  std::set<std::uint64_t> digests;
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (cluster_.host(i).view()) digests.insert(cluster_.host(i).store().digest());
  }
  if (digests.size() > 1) scheduler.Violation("the replicas differ at the end");
}

void Workload::Finish() {
  clients_.stopped = true;
  CheckRecovery();
  Abandon();
}

void Workload::Abandon() {
  clients_.stopped = clients_.gone = true;
  for (Watcher& watcher : watchers_) watcher.Close();
  const LeaseCheck leases = leases_.Record();
  Report(CheckLinearizable(history_, operations(), leases, rules_));
  Report(leases.Check(history_));
  for (const Watcher& watcher : watchers_) {
    Report(CheckWatch(history_, watcher.record));
    if (!watcher.record.events.empty()) cluster_.scheduler.Count("watch");
  }
}
}  // namespace holdfast::sim
