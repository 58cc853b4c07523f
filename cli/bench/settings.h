#pragma once
#include <array>

#include "cli/bench/workloads/data_set.h"
#include "conf/setting.h"

namespace holdfast::cli::bench {
// clang-format off
inline constexpr auto kSettings = std::to_array<conf::Setting>({
  {"duration", conf::Kind::kDuration, "10s", "How long to measure."},
  {"requests", conf::Kind::kNumber, "", "Stop after so many, however long they take.", "", "", 1},
  {"rate", conf::Kind::kNumber, "",
   "Send so many a second, and time each from when it was due. Without it, each answer frees the "
   "next request.", "", "", 1, 10'000'000},
  {"concurrency", conf::Kind::kNumber, "64", "The most requests in flight.", "", "", 1, 100'000},
  {"connections", conf::Kind::kNumber, "4", "Dealt out over the endpoints, at least one to each.",
   "", "", 1, 10'000},
  {"keys", conf::Kind::kNumber, "10000", "How many distinct keys.", "", "", 1, DataSet::kMaxKeys},
  {"distribution", conf::Kind::kChoice, "uniform", "How keys are picked. Skewed is Zipf's law.",
   "uniform|skewed"},
  {"value-size", conf::Kind::kBytes, "256", "The size of a value.", "", "", 0, 64 << 20},
  {"max-value-size", conf::Kind::kBytes, "",
   "Spread the sizes up to this: ten times as large is ten times as rare.", "", "", 0, 64 << 20},
  {"read-percent", conf::Kind::kNumber, "90", "For mixed: the share of gets.", "", "", 0, 100},
  {"serializable", conf::Kind::kSwitch, "false", "Let reads be stale."},
  {"page", conf::Kind::kNumber, "500", "Keys in a page of a list; 0 for all in one answer."},
  {"stream", conf::Kind::kSwitch, "false", "For list: read all the keys through RangeStream."},
  {"watchers", conf::Kind::kNumber, "16", "For kubernetes and idle.", "", "", 0, 10'000'000},
  {"leases", conf::Kind::kNumber, "0", "For idle.", "", "", 0, 10'000'000},
  {"compact-every", conf::Kind::kDuration, "",
   "Compact so often. This drops the history of the whole cluster, not only of these keys."},
  {"prefix", conf::Kind::kText, "", "Work under PREFIXholdfast-bench/, and touch no other key.",
   "PREFIX"},
  {"dataset", conf::Kind::kText, "",
   "Keep the keys under this name, and use those that it has. Without it they are deleted.",
   "NAME"},
  {"max-written", conf::Kind::kBytes, "512MiB",
   "Stop before storing more, as it counts against the quota until a compaction. If not given, "
   "also at half of the room that the cluster has left."},
  conf::Repeatable({"metrics", conf::Kind::kUrls, "",
   "Read the servers' CPU time from /metrics at these, in place of the endpoints."}),
  conf::Repeatable({"pids", conf::Kind::kList, "", "Or from these processes on this machine.",
   "PID,..."}),
  {"quiet", conf::Kind::kSwitch, "false", "Show no progress."},
});
// clang-format on
}  // namespace holdfast::cli::bench
