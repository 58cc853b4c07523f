#pragma once
#include "cli/bench/workloads/workload.h"

// Puts a data set into a cluster, and takes it out again.
namespace holdfast::cli::bench {
// How many keys earlier runs have loaded. Fails if their values have other sizes than this run's.
Result<std::int64_t> KeysLoaded(Bench& bench);

// Writes, in transactions, those keys that no earlier run has loaded. It refuses before it begins
// if they would not fit in the driver's room. Returns how many it wrote.
Result<std::int64_t> LoadKeys(Bench& bench);

// Deletes all under the data set's root, a few thousand keys at a time so as not to hold up others.
Status DeleteKeys(Bench& bench, const DataSet& data);
// The same for every data set whose root is `home` and a name.
Status DeleteAllSets(Bench& bench, const std::string& home);
}  // namespace holdfast::cli::bench
