#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cli/bench/workloads/data_set.h"
#include "cli/bench/workloads/driver.h"
#include "conf/values.h"
#include "core/api/parse.h"

namespace holdfast::cli::bench {
// What every workload is given. It outlives them.
struct Bench {
  // One call outside the load. Not from inside the loop.
  template <typename Response, typename Message>
  Result<Response> Ask(Method method, const Message& request) {
    return Parsed<Response>(client.Ask(method, request.SerializeAsString()));
  }

  const conf::Values& values;
  Loop& loop;
  client::Client& client;
  Links& links;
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
  // What makes each request of the load. Empty for a workload that only waits.
  virtual std::function<Request()> Source() { return {}; }
  // After the last answer: waits for what should follow from the load, and counts what is missing.
  virtual void Settle() {}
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
constexpr std::int64_t Stored(std::size_t message_bytes) {
  return static_cast<std::int64_t>(message_bytes) + 150;
}

// A get that fails unless it finds the key.
Request GetRequest(const Bench& bench, std::int64_t number);
}  // namespace holdfast::cli::bench
