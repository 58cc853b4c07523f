#include "cli/bench/workloads/workload.h"

namespace holdfast::cli::bench {
Result<Workload> PrepareIdle(Bench& bench) {
  constexpr std::int64_t kWatchersPerStream = 1000;
  constexpr std::int64_t kGrantsInFlight = 256;
  HOLDFAST_TRY(bench.driver.Complete("granting leases", Purpose::kPrepare,
                                     {kGrantsInFlight, bench.session.values.Number("leases")},
                                     [&] { return bench.leases.Grant(); }));
  const auto range_of = [&](std::int64_t i) { return KeyRange::FromWire(bench.data.Key(i), ""); };
  HOLDFAST_TRY(bench.watchers.Open(bench.session.values.Number("watchers"), kWatchersPerStream,
                                   range_of, [](std::string_view) {}));
  return Workload{};
}
}  // namespace holdfast::cli::bench
