// What a Kubernetes API server does to its store. Of every 100 requests, besides later pages:
//
//   55  update an object, if it is still at the revision last seen
//   29  get an object
//   15  create an event under a lease, if its key is free
//    1  begins to list one of 16 kinds of object
//
// Watchers follow the kinds' prefixes, and every update must reach each watcher of its kind.
#include <algorithm>
#include <cstring>

#include "cli/bench/workloads/workload.h"
#include "cli/common/command.h"
#include "core/api/etcd/kv.pb.h"

namespace holdfast::cli::bench {
namespace {
constexpr std::int64_t kKinds = 16;
constexpr std::int64_t kEventsPerLease = 1000;  // As in the API server.

pb::TxnRequest PutIfAt(const std::string& key, std::int64_t revision, std::string_view value,
                       std::int64_t lease) {
  pb::TxnRequest txn;
  pb::Compare& compare = *txn.add_compare();
  compare.set_key(key);
  compare.set_target(pb::Compare::MOD);
  compare.set_mod_revision(revision);
  pb::PutRequest& put = *txn.add_success()->mutable_request_put();
  put.set_key(key);
  put.set_lease(lease);
  // The value begins with the time, from which a watcher knows how long its event took.
  put.set_value(value.data(), value.size());
  const Instant now = Now();
  std::memcpy(put.mutable_value()->data(), &now, sizeof now);
  txn.add_failure()->mutable_request_range()->set_key(key);
  return txn;
}

class Kubernetes {
 public:
  explicit Kubernetes(Bench& bench) : bench_(bench) {}

  Status Prepare() {
    if (bench_.data.shape().min_bytes < std::int64_t{sizeof(Instant)}) {
      return UsageError("this workload needs a --value-size of at least 8");
    }
    HOLDFAST_TRY(PreloadKeys(bench_));
    for (std::int64_t kind = 0; kind < kKinds; ++kind) HOLDFAST_TRY(ReadRevisions(kind));
    if (objects_.empty()) return Error(Code::kNotFound, "the keys that were loaded are missing");
    HOLDFAST_TRY(bench_.driver.Complete("granting a lease", Purpose::kPrepare, {1, 1},
                                        [this] { return bench_.leases.Grant(); }));
    return bench_.watchers.Open(
        watcher_count_, 1, [this](std::int64_t i) { return bench_.data.Slice(i % kKinds, kKinds); },
        [this](std::string_view value) { OnEvent(value); });
  }

  void AwaitEvents() {
    if (bench_.driver.Await([this] { return events_seen_ >= events_due_; })) return;
    bench_.driver.stats().CountError({Code::kDataLoss, "a watch event did not arrive"},
                                     events_due_ - events_seen_);
  }

  Request Next() {
    if (bench_.lister.can_continue()) return bench_.lister.Continue();
    const std::int64_t number = bench_.data.Pick(bench_.random);
    const std::uint64_t draw = bench_.random.Below(100);
    if (draw < 55) return Update(number);
    if (draw < 84) return GetRequest(bench_, number);
    if (draw < 99)
      return ++events_made_ % kEventsPerLease == 0 ? bench_.leases.Grant() : Create(number);
    return bench_.lister.Begin(bench_.data.Slice(number % kKinds, kKinds));
  }

 private:
  struct Object {
    std::string key;
    std::int64_t revision;
    std::int64_t kind;
  };

  // Fills the cache of revisions, as an API server does when it starts.
  Status ReadRevisions(std::int64_t kind) {
    const KeyRange range = bench_.data.Slice(kind, kKinds);
    pb::RangeRequest request = RangeRequestFor(range);
    request.set_keys_only(true);
    request.set_limit(10000);
    while (true) {
      const auto page = bench_.session.Ask<pb::RangeResponse>(Method::kRange, request);
      HOLDFAST_TRY(page);
      for (const auto& kv : page->kvs()) objects_.push_back({kv.key(), kv.mod_revision(), kind});
      if (!page->more() || page->kvs().empty()) return {};
      request.set_key(objects_.back().key + '\0');
    }
  }

  Request Update(std::int64_t number) {
    Object& object = objects_[number % objects_.size()];
    const auto note = [this, &object](std::string_view answer) -> Status {
      pb::TxnResponse response;
      HOLDFAST_TRY(ParseMessage(answer, response));
      std::int64_t revision = response.header().revision();
      if (response.succeeded()) {
        events_due_ += (watcher_count_ + kKinds - 1 - object.kind) / kKinds;
      } else if (response.responses_size() == 1 &&
                 response.responses(0).response_range().kvs_size() == 1) {
        ++bench_.driver.stats().conflicts;
        revision = response.responses(0).response_range().kvs(0).mod_revision();
      } else {
        return Error(Code::kNotFound, "a key that was loaded is missing");
      }
      object.revision = std::max(object.revision, revision);
      return {};
    };
    return Write("update", PutIfAt(object.key, object.revision, bench_.data.Value(number), 0),
                 note);
  }

  Request Create(std::int64_t number) {
    const std::string key = bench_.data.shape().root + "e/" + std::to_string(bench_.random.Next());
    const auto check = [](std::string_view answer) -> Status {
      pb::TxnResponse response;
      HOLDFAST_TRY(ParseMessage(answer, response));
      if (!response.succeeded()) return Error(Code::kAlreadyExists, "a new key was already there");
      return {};
    };
    return Write("create", PutIfAt(key, 0, bench_.data.Value(number), bench_.leases.newest()),
                 check);
  }

  static Request Write(std::string_view operation, const pb::TxnRequest& txn,
                       std::function<Status(std::string_view)> check) {
    Request request{operation, Method::kTxn, txn.SerializeAsString(), std::move(check)};
    request.stored_bytes = EstimateStoredBytes(txn.success(0).GetCachedSize());
    return request;
  }

  void OnEvent(std::string_view value) {
    Instant sent;
    if (value.size() < sizeof sent) return;  // Somebody else deleted the key.
    std::memcpy(&sent, value.data(), sizeof sent);
    ++events_seen_;
    PhaseStats& stats = bench_.driver.stats();
    stats.Count(stats.background["watch event"], Now() - sent, {});
  }

  Bench& bench_;
  const std::int64_t watcher_count_ = bench_.session.values.Number("watchers");
  std::vector<Object> objects_;
  std::int64_t events_made_ = 0;
  std::int64_t events_due_ = 0;
  std::int64_t events_seen_ = 0;
};
}  // namespace

Result<Workload> PrepareKubernetes(Bench& bench) {
  const auto load = std::make_shared<Kubernetes>(bench);
  HOLDFAST_TRY(load->Prepare());
  return Workload{[load] { return load->Next(); }, [load] { load->AwaitEvents(); }};
}
}  // namespace holdfast::cli::bench
