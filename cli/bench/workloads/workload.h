#pragma once
#include <cstdint>
#include <functional>

#include "cli/bench/workloads/data_set.h"
#include "cli/bench/workloads/driver.h"
#include "cli/bench/workloads/lister.h"
#include "cli/bench/workloads/watchers_and_leases.h"
#include "cli/client/invocation.h"
#include "core/api/etcd/kv.pb.h"

namespace holdfast::cli::bench {
// What every workload is given. It outlives them.
struct Bench {
  Session& session;  // For calls outside the load, which may not be made from inside the loop.
  const DataSet data;
  ConnectionPool connections;
  Driver driver;
  Random random;
  const bool serializable = session.values.Switch("serializable");
  Lister lister{session.values.Number("page"), serializable};
  // These two are released after the run, even if it could not be prepared.
  Watchers watchers{connections, driver};
  Leases leases{driver, session.values.Time("duration")};
};

// A kind of load, ready to be measured.
struct Workload {
  // Makes the next request of the load. The idle workload has none, and only waits.
  std::function<Request()> next{};
  // After the last answer: waits for what should follow from the load, and counts what is missing.
  std::function<void()> await_events = [] {};
};

// Gets and puts of single keys.
Result<Workload> PrepareMixed(Bench& bench, std::int64_t read_percent);
// Lists of the whole data set, page by page.
Result<Workload> PrepareList(Bench& bench);
// What an API server does to its store.
Result<Workload> PrepareKubernetes(Bench& bench);
// Holds watchers and leases.
Result<Workload> PrepareIdle(Bench& bench);

// How many keys earlier runs have loaded. Fails if their values have other sizes than this run's.
Result<std::int64_t> CountPreloadedKeys(Bench& bench);

// Writes, in transactions, those keys that no earlier run has loaded. It refuses before it begins
// if they would not fit in the driver's write budget. Returns how many it wrote.
Result<std::int64_t> PreloadKeys(Bench& bench);

// Deletes all under the data set's root, a few thousand keys at a time so as not to hold up others.
Status DeleteKeys(Bench& bench, const DataSet& data);
// The same for every data set whose root is `parent_prefix` and a name.
Status DeleteAllSets(Bench& bench, const std::string& parent_prefix);

// A get that fails unless it finds the key.
Request GetRequest(const Bench& bench, std::int64_t number);
}  // namespace holdfast::cli::bench
