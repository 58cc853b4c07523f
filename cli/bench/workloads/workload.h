#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "cli/bench/workloads/data_set.h"
#include "cli/bench/workloads/driver.h"
#include "cli/client/invocation.h"
#include "core/api/etcd/kv.pb.h"

namespace holdfast::cli::bench {
// What every workload is given. It outlives them.
struct Bench {
  Session& session;  // For calls outside the load, which may not be made from inside the loop.
  ConnectionPool& connections;
  Driver& driver;
  const DataSet& data;
  bool serializable;
  Random random;
};

// A kind of load. Its methods are called in this order, and CleanUp even if Prepare failed.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual Status Prepare() { return {}; }
  // Makes the next request of the load. It is not called for the idle workload, which only waits.
  virtual Request Next() { return {}; }
  // After the last answer: waits for what should follow from the load, and counts what is missing.
  virtual void AwaitEvents() {}
  // Undoes all but the writing of keys.
  virtual Status CleanUp() { return {}; }
};

// Gets and puts of single keys.
std::unique_ptr<Workload> MakeMixed(Bench& bench, std::int64_t read_percent);
// Lists of the whole data set, page by page.
std::unique_ptr<Workload> MakeList(Bench& bench);
// What an API server does to its store.
std::unique_ptr<Workload> MakeKubernetes(Bench& bench);
// Holds watchers and leases.
std::unique_ptr<Workload> MakeIdle(Bench& bench);

// What a write of this size is taken to add to a cluster, with its index and history.
constexpr std::int64_t EstimateStoredBytes(std::size_t message_bytes) {
  return static_cast<std::int64_t>(message_bytes) + 150;
}

inline etcdserverpb::RangeRequest RangeRequestFor(const KeyRange& range) {
  etcdserverpb::RangeRequest request;
  request.set_key(range.WireKey());
  request.set_range_end(range.WireEnd());
  return request;
}

// A get that fails unless it finds the key.
Request GetRequest(const Bench& bench, std::int64_t number);
}  // namespace holdfast::cli::bench
