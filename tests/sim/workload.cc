#include "tests/sim/workload.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/server/rpc_server.h"
#include "core/state/store/store.h"

namespace holdfast::sim {
namespace {
namespace pb = etcdserverpb;
using Kind = Operation::Kind;
constexpr std::uint64_t kKeys = 6;
constexpr std::int64_t kLeaseSeconds = 2;

template <typename Response>
Response Parse(const std::string& bytes) {
  Response response;
  HOLDFAST_CHECK(response.ParseFromString(bytes));
  return response;
}

// These errors promise that the write will never be applied.
bool Refused(const Error& error) {
  return error == errors::kNoLeader || error == errors::kTooManyRequests ||
         error == errors::kStopped || error == errors::kNoSpace ||
         error == errors::kLeaseNotFound || error == errors::kNotForLearner;
}

std::pair<Method, std::string> RequestFor(const Operation& op, std::int64_t lease) {
  if (op.kind == Kind::kDelete) {
    pb::DeleteRangeRequest request;
    request.set_key(op.key);
    return {Method::kDeleteRange, request.SerializeAsString()};
  }
  pb::TxnRequest txn;
  pb::PutRequest& put = *txn.add_success()->mutable_request_put();
  put.set_key(op.key);
  put.set_value(op.value);
  put.set_lease(lease);
  if (op.kind == Kind::kPut) return {Method::kPut, put.SerializeAsString()};
  pb::Compare& compare = *txn.add_compare();
  compare.set_key(op.key);
  compare.set_target(pb::Compare::MOD);
  compare.set_mod_revision(op.expected_revision);
  return {Method::kTxn, txn.SerializeAsString()};
}
}  // namespace

Workload::Workload(Cluster& cluster, Options options)
    : cluster_(cluster), random_(cluster.scheduler.random), options_(std::move(options)) {
  TendWatchers();
  Beat();
}

Workload::~Workload() {
  for (Watcher& watcher : scribes_) watcher.Close();
  for (Watcher& watcher : watchers_) watcher.Close();
}

Service& Workload::Entrance() {
  return options_.entrance ? options_.entrance() : cluster_.host(random_.Below(cluster_.size()));
}

void Workload::Ask(Service& service, Method method, std::string request, Cluster::Answer answer) {
  ++awaited_;
  cluster_.Ask(service, method, std::move(request), options_.timeout,
               [this, answer = std::move(answer)](const Result<std::string>& result) {
                 --awaited_;
                 answer(result);
               });
}

void Workload::Report(const std::optional<std::string>& problem) {
  if (problem) cluster_.scheduler.Violation(*problem);
}

void Workload::Beat() {
  if (stopped_) return;
  const std::uint64_t choice = options_.puts_only ? 0 : random_.Below(100);
  if (choice < 30) {
    Write(Kind::kPut);
  } else if (choice < 42) {
    Write(Kind::kSwap);
  } else if (choice < 47) {
    Write(Kind::kDelete);
  } else if (choice < 49) {
    HoldLease();
  } else if (choice < 50) {
    Compact();
  } else {
    Read(Entrance(), choice < 60 ? "" : fmt::format("k{}", random_.Below(kKeys)));
  }
  // Bursts make requests overlap.
  const Duration wait = options_.puts_only    ? options_.interval
                        : random_.Percent(60) ? random_.Between(0us, 1ms)
                                              : random_.Between(0us, 5 * options_.interval);
  cluster_.scheduler.After(wait, [this] { Beat(); });
}

void Workload::Write(Kind kind, std::int64_t lease) {
  const std::size_t index = operations_.size();
  Operation& op = operations_.emplace_back();
  op.kind = kind;
  // Half of the leased keys are left alone by other writes, and so last until the lease ends.
  op.key = fmt::format("k{}", random_.Below(kKeys));
  if (lease != 0 && random_.Percent(50)) op.key += "-leased";
  if (kind != Kind::kDelete) op.value = fmt::format("{:.<{}}", index, options_.value_bytes);
  op.expected_revision = last_seen_[op.key];
  op.began = cluster_.scheduler.now();
  auto [method, request] = RequestFor(op, lease);
  Ask(Entrance(), method, std::move(request), [this, index](const Result<std::string>& answer) {
    Operation& ended = operations_[index];
    ended.ended = cluster_.scheduler.now();
    if (!answer.ok()) {
      if (Refused(answer.error())) ended.end = Operation::End::kRefused;
      return;
    }
    ended.end = Operation::End::kDone;
    ended.revision =
        Parse<pb::CompactionResponse>(*answer).header().revision();  // Any has a header.
    ended.changed = ended.kind == Kind::kPut ? true
                    : ended.kind == Kind::kSwap
                        ? Parse<pb::TxnResponse>(*answer).succeeded()
                        : Parse<pb::DeleteRangeResponse>(*answer).deleted() > 0;
    if (ended.changed) last_seen_[ended.key] = ended.kind == Kind::kDelete ? 0 : ended.revision;
  });
}

void Workload::Read(Service& service, const std::string& key) {
  const std::size_t index = operations_.size();
  Operation& op = operations_.emplace_back();
  op.kind = Kind::kRead;
  op.key = key;
  op.began = cluster_.scheduler.now();
  pb::RangeRequest request;
  request.set_key(key.empty() ? "k" : key);
  if (key.empty()) request.set_range_end("l");
  Ask(service, Method::kRange, request.SerializeAsString(),
      [this, index](const Result<std::string>& answer) {
        if (!answer.ok()) return;
        const auto response = Parse<pb::RangeResponse>(*answer);
        Operation& ended = operations_[index];
        ended.end = Operation::End::kDone;
        ended.ended = cluster_.scheduler.now();
        ended.revision = response.header().revision();
        for (const mvccpb::KeyValue& kv : response.kvs())
          ended.seen.push_back({kv.key(), kv.value(), kv.mod_revision()});
      });
}

void Workload::HoldLease() {
  pb::LeaseGrantRequest request;
  request.set_ttl(kLeaseSeconds);
  Ask(Entrance(), Method::kLeaseGrant, request.SerializeAsString(),
      [this,
       until = cluster_.scheduler.now() + kLeaseSeconds * 1s](const Result<std::string>& answer) {
        if (!answer.ok() || stopped_) return;
        const std::int64_t lease = Parse<pb::LeaseGrantResponse>(*answer).id();
        const std::size_t put = operations_.size();
        Write(Kind::kPut, lease);
        operations_[put].leased_until = until;
        // Some renewals come just as the lease runs out.
        cluster_.scheduler.After(random_.Between(1s, 3s),
                                 [this, lease, put] { Renew(lease, put); });
      });
}

void Workload::Renew(std::int64_t lease, std::size_t put) {
  if (stopped_) return;
  const auto call = std::make_shared<SimCall>(cluster_.scheduler, Method::kLeaseKeepAlive, "");
  call->on_message = [this, put, until = cluster_.scheduler.now() + kLeaseSeconds * 1s](
                         const std::string& message) {
    if (Parse<pb::LeaseKeepAliveResponse>(message).ttl() > 0) operations_[put].leased_until = until;
  };
  Entrance().Serve(call);
  pb::LeaseKeepAliveRequest request;
  request.set_id(lease);
  if (!call->done()) call->Deliver(request.SerializeAsString());
  cluster_.scheduler.After(options_.timeout, [call] { call->Cancel(); });
}

void Workload::Compact() {
  pb::CompactionRequest request;
  request.set_revision(
      std::max<std::int64_t>(1, ledger_.revision() - static_cast<std::int64_t>(random_.Below(60))));
  request.set_physical(random_.Percent(30));
  Ask(Entrance(), Method::kCompact, request.SerializeAsString(), [](const auto&) {});
}

void Workload::TendWatchers() {
  while (scribes_.size() < cluster_.size()) {
    scribes_.emplace_back(cluster_.scheduler, "", 2).on_revision = [this](std::int64_t revision,
                                                                          const auto& changes) {
      Report(ledger_.Record(revision, changes));
      recorded_.resize(ledger_.revision() - 1, cluster_.scheduler.now());
    };
  }
  for (std::size_t i = 0; i < scribes_.size(); ++i) {
    Host& host = cluster_.host(i);
    WatchRecord& record = scribes_[i].record;
    record.events.clear();
    if (scribes_[i].connected() || !host.up() || host.paused()) continue;
    record.through = ledger_.revision();
    scribes_[i].Connect(host);
  }
  if (!stopped_ && !options_.puts_only) {
    if (std::ranges::count(watchers_, false, &Watcher::compacted) < 3) {
      watchers_.emplace_back(cluster_.scheduler, random_.Percent(50) ? "" : "k0",
                             std::max<std::int64_t>(1, ledger_.revision() - 3));
    }
    for (Watcher& watcher : watchers_) {
      if (watcher.compacted) continue;
      if (!watcher.connected() || random_.Percent(3)) watcher.Connect(Entrance());
      if (random_.Percent(20)) watcher.RequestProgress();
    }
  }
  cluster_.scheduler.After(100ms, [this] { TendWatchers(); });
}

void Workload::Finish() {
  stopped_ = true;
  Scheduler& scheduler = cluster_.scheduler;
  if (!cluster_.Settle(120s)) return scheduler.Violation("the cluster did not recover");
  scheduler.RunUntil([this] { return awaited_ == 0; }, options_.timeout);
  // A wrong state that was copied before it was found leaves no majority to go by. The cluster must
  // then say so, and that is all that it can do.
  const bool alarmed =
      !cluster_.invariants.compare_digests && cluster_.leader() &&
      cluster_.host(*cluster_.leader()).member().frontend()->store().Alarmed(Alarm::kCorrupt);
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (!cluster_.host(i).up()) continue;
    const std::size_t index = operations_.size();
    Read(cluster_.host(i), "");
    scheduler.RunUntil([&] { return operations_[index].end == Operation::End::kDone; },
                       options_.timeout);
    if (operations_[index].end != Operation::End::kDone && cluster_.Votes(i) && !alarmed) {
      scheduler.Violation(cluster_.host(i).options.name +
                          " serves no read after the faults are over");
    }
  }
  scheduler.RunFor(1s);
  cluster_.Settle();
  std::set<std::uint64_t> digests;
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (cluster_.host(i).context() != nullptr)
      digests.insert(cluster_.host(i).member().frontend()->digest());
  }
  if (digests.size() > 1 && !alarmed) scheduler.Violation("the replicas differ at the end");
  Report(ledger_.Judge(operations_));
  for (Operation& op : operations_) {
    if (op.leased_until && !cluster_.invariants.clocks_true) op.leased_until = op.began;
  }
  Report(ledger_.JudgeDeletions(operations_, recorded_));
  for (const Watcher& watcher : watchers_) Report(ledger_.Judge(watcher.record));
}

Availability Measure(const std::vector<Operation>& operations, Instant from, Instant to) {
  std::vector<Instant> acknowledged = {from, to};
  std::vector<Duration> times;
  std::size_t sent = 0;
  for (const Operation& op : operations) {
    if (op.kind == Kind::kRead) continue;
    const bool done = op.end == Operation::End::kDone;
    if (done && op.ended > from && op.ended < to) acknowledged.push_back(op.ended);
    if (op.began < from || op.began >= to) continue;
    ++sent;
    if (done) times.push_back(op.ended - op.began);
  }
  std::ranges::sort(acknowledged);
  std::ranges::sort(times);
  Availability figures;
  for (std::size_t i = 1; i < acknowledged.size(); ++i) {
    const Duration gap = acknowledged[i] - acknowledged[i - 1];
    figures.longest_outage = std::max(figures.longest_outage, gap);
    if (gap > 250ms) figures.unavailable_share += std::chrono::duration<double>(gap) / (to - from);
  }
  figures.failed_share = 1 - static_cast<double>(times.size()) / static_cast<double>(sent);
  if (!times.empty()) figures.median = times[times.size() / 2];
  return figures;
}
}  // namespace holdfast::sim
