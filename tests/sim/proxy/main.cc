// simulate_proxies FIRST [COUNT]: runs proxies in front of a cluster, with random faults in both,
// for each seed, and stops at a failure. One seed in three tests permissions.
#include <fmt/core.h>

#include <cstdio>

#include "tests/sim/chaos.h"
#include "tests/sim/proxy/checks.h"
#include "tests/sim/workload.h"

namespace holdfast::sim {
namespace {
// Restarts and pauses proxies, and stalls their wires.
class ProxyChaos {
 public:
  ProxyChaos(Cluster& cluster, Fleet& fleet) : cluster_(cluster), fleet_(fleet) { Beat(); }
  // A proxy that was still waiting to be restarted would be taken for one that does not recover.
  void Stop() {
    stopped_ = true;
    for (std::size_t i = 0; i < fleet_.size(); ++i) Revive(fleet_[i]);
  }

 private:
  // It forgets the members that it had learned of, so it is told of those added since.
  void Revive(ProxyHost& proxy) {
    if (proxy.up()) return;
    std::vector<Url>& endpoints = proxy.options.endpoints;
    while (endpoints.front().host == "m0" && endpoints.size() < cluster_.size())
      endpoints.push_back({false, false, fmt::format("m{}", endpoints.size()), 2379});
    proxy.Start();
  }

  void Beat() {
    if (stopped_) return;
    Scheduler& scheduler = cluster_.scheduler;
    Random& random = scheduler.random;
    ProxyHost& proxy = fleet_[random.Below(fleet_.size())];
    const Duration time = random.Between(1ms, random.Percent(70) ? 600ms : 4s);
    const std::uint64_t choice = random.Below(10);
    if (choice == 0) {
      proxy.Kill();
      scheduler.After(time, [this, &proxy] { Revive(proxy); });
    } else if (choice < 3) {
      scheduler.Trace(proxy.options.name + " is paused");
      proxy.Pause(time);
    } else {
      scheduler.Trace(proxy.options.name + "'s wire stalls");
      fleet_.wire(proxy, proxy.upstream()).stalled_until = scheduler.now() + time;
    }
    scheduler.After(random.Between(0ms, 1500ms), [this] { Beat(); });
  }

  Cluster& cluster_;
  Fleet& fleet_;
  bool stopped_ = false;
};

void AddProxies(Cluster& cluster, Fleet& fleet, Random& random) {
  fleet.usual.delay = std::array<Duration, 3>{100us, 2ms, 15ms}.at(random.Below(3));
  fleet.usual.window = random.Percent(40) ? 300 : 1 << 20;
  std::vector<std::string> members;
  for (std::size_t i = 0; i < cluster.size(); ++i) members.push_back(fmt::format("m{}", i));
  for (std::uint64_t left = 2 + random.Below(3); left > 0; --left) {
    ProxyOptions options;
    // The middle one holds two or three ranges, so they keep evicting each other.
    options.cache_bytes = std::array<std::size_t, 4>{0, 4000, 4000, 1 << 20}.at(random.Below(4));
    if (random.Percent(30)) options.cache_prefixes = {random.Percent(50) ? "k" : ""};
    const bool tier = fleet.size() >= 2 && random.Percent(60);
    fleet.Add(tier ? std::vector<std::string>{"p0", "p1"} : members, options);
  }
}

// Injects faults for a while, and runs `after` once they are over.
void Shake(Cluster& cluster, Fleet& fleet, const std::function<void()>& after) {
  ProxyChaos proxy_chaos(cluster, fleet);
  Chaos chaos(cluster);
  cluster.scheduler.RunFor(12s);
  proxy_chaos.Stop();
  chaos.Stop();
  after();
}

void CheckData(Cluster& cluster, Fleet& fleet) {
  Workload::Options options;
  options.entrance = [&]() -> Service& {
    Random& random = cluster.scheduler.random;
    if (random.Percent(25)) return cluster.host(random.Below(cluster.size()));
    return fleet[random.Below(fleet.size())];
  };
  Workload workload(cluster, options);
  Counter counter(cluster, fleet);
  std::deque<StaleReader> readers;
  for (std::size_t i = 0; i < fleet.size(); ++i) readers.emplace_back(cluster, fleet[i]);
  Shake(cluster, fleet, [&] {
    counter.Finish();
    for (StaleReader& reader : readers) reader.Stop();
    workload.Finish();
    for (const StaleReader& reader : readers) reader.Judge(workload.ledger());
  });
}

std::optional<std::string> Run(std::uint64_t seed) {
  Random random(seed);
  MemberOptions options;
  options.snapshot_bytes = 2000 + random.Below(40000);
  options.most_tail_bytes = random.Below(60000);
  options.least_tail_bytes = 0;
  options.disk_stall_limit = 4s;
  Cluster cluster(random.Next(), random.Percent(80) ? 3 : 5, options);
  if (!cluster.Start()) return "the cluster did not start\n";
  Fleet fleet(cluster);
  AddProxies(cluster, fleet, random);
  if (seed % 3 == 0) {
    Permissions permissions(cluster, fleet);
    Shake(cluster, fleet, [&] { permissions.Finish(); });
  } else {
    CheckData(cluster, fleet);
  }
  if (cluster.scheduler.violation().empty()) return std::nullopt;
  return cluster.scheduler.RecentTrace();
}

std::uint64_t current_seed = 0;

void PrintReplay() {
  fmt::print("seed {0} failed; replay it with: HOLDFAST_SIM_TRACE=1 simulate_proxies {0}\n",
             current_seed);
  std::fflush(stdout);
}
}  // namespace
}  // namespace holdfast::sim

int main(int argc, char** argv) {
  using namespace holdfast::sim;
  if (argc < 2 || argc > 3) {
    fmt::print(stderr, "usage: simulate_proxies FIRST_SEED [COUNT]\n");
    return 2;
  }
  const std::uint64_t first = std::stoull(argv[1]);
  const std::uint64_t count = argc == 3 ? std::stoull(argv[2]) : 1;
  holdfast::SetCheckFailureHook(PrintReplay);
  for (current_seed = first; current_seed < first + count; ++current_seed) {
    if (const auto failure = Run(current_seed)) {
      fmt::print("{}", *failure);
      PrintReplay();
      return 1;
    }
  }
  fmt::print("{} seeds ran with no violation\n", count);
  return 0;
}
