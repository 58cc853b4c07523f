#pragma once
#include "cli/bench/workloads/workload.h"

// Writes a data set to a cluster before a run, and deletes it afterwards.
namespace holdfast::cli::bench {
// How many keys earlier runs have loaded. Fails if their values have other sizes than this run's.
Result<std::int64_t> CountPreloadedKeys(Bench& bench);

// Writes, in transactions, those keys that no earlier run has loaded. It refuses before it begins
// if they would not fit in the driver's write budget. Returns how many it wrote.
Result<std::int64_t> PreloadKeys(Bench& bench);

// Deletes all under the data set's root, a few thousand keys at a time so as not to hold up others.
Status DeleteKeys(Bench& bench, const DataSet& data);
// The same for every data set whose root is `parent_prefix` and a name.
Status DeleteAllSets(Bench& bench, const std::string& parent_prefix);
}  // namespace holdfast::cli::bench
