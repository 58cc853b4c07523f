#include "cli/bench/workloads/watchers_and_leases.h"

namespace holdfast::cli::bench {
namespace {
constexpr std::int64_t kWatchersPerStream = 1000;
constexpr std::int64_t kGrantsInFlight = 256;

class Idle final : public Workload {
 public:
  explicit Idle(Bench& bench)
      : bench_(bench), watchers_(bench, [](std::string_view) {}), leases_(bench) {}

  Status Prepare() override {
    HOLDFAST_TRY(bench_.driver.Complete("granting leases", Purpose::kPrepare,
                                        {kGrantsInFlight, bench_.session.values.Number("leases")},
                                        [this] { return leases_.Grant(); }));
    return watchers_.Open(
        bench_.session.values.Number("watchers"), kWatchersPerStream,
        [this](std::int64_t i) { return KeyRange::FromWire(bench_.data.Key(i), ""); });
  }

  Status CleanUp() override {
    watchers_.Close();
    return leases_.RevokeAll();
  }

 private:
  Bench& bench_;
  Watchers watchers_;
  Leases leases_;
};
}  // namespace

std::unique_ptr<Workload> MakeIdle(Bench& bench) { return std::make_unique<Idle>(bench); }
}  // namespace holdfast::cli::bench
