// simulate_proxies FIRST_SEED [COUNT]: for each seed, runs proxies in front of a cluster, with
// random faults in both, and with another cluster at some of the addresses.
#include <fmt/core.h>

#include <array>
#include <deque>
#include <optional>

#include "tests/sim/faults/chaos.h"
#include "tests/sim/proxy/checks.h"
#include "tests/sim/seeds.h"
#include "tests/sim/workload/workload.h"

namespace holdfast::sim {
namespace {
// Restarts and pauses proxies, stalls their wires, and gives their endpoints to a stranger.
class ProxyChaos {
 public:
  ProxyChaos(Scheduler& scheduler, Fleet& fleet, Host& stranger)
      : scheduler_(scheduler), fleet_(fleet), stranger_(stranger) {
    InjectNext();
  }
  void Stop() {
    stopped_ = true;
    for (std::size_t i = 0; i < fleet_.size(); ++i) {
      RestoreEndpoints(fleet_[i]);
      fleet_[i].Start();
    }
  }

 private:
  static void RestoreEndpoints(ProxyHost& proxy) {
    for (const Url& url : proxy.options.endpoints) proxy.addresses.erase(url.host);
  }

  void InjectNext() {
    if (stopped_) return;
    Random& random = scheduler_.random;
    ProxyHost& proxy = fleet_[random.Below(fleet_.size())];
    const Duration time = random.Between(1ms, random.Percent(70) ? 600ms : 4s);
    const std::uint64_t choice = random.Below(12);
    if (choice == 0) {
      proxy.Kill();
      // Here a proxy remembers nothing, so it takes whatever its endpoints lead to when it starts.
      RestoreEndpoints(proxy);
      scheduler_.After(time, [&proxy] { proxy.Start(); });
      scheduler_.Count("proxy killed");
    } else if (choice < 3) {
      scheduler_.Trace(proxy.options.name + " is paused");
      proxy.Pause(time);
    } else if (choice < 5 && proxy.up() && proxy.upstream().starts_with('m')) {
      scheduler_.Trace(proxy.options.name + "'s endpoints lead to the stranger");
      for (const Url& url : proxy.options.endpoints) proxy.addresses[url.host] = &stranger_;
      scheduler_.After(2 * time, [&proxy] { RestoreEndpoints(proxy); });
      scheduler_.Count("endpoint reused");
    } else {
      scheduler_.Trace(proxy.options.name + "'s wire stalls");
      fleet_.wire(proxy, proxy.upstream()).stalled_until = scheduler_.now() + time;
    }
    scheduler_.After(random.Between(0ms, 1500ms), [this] { InjectNext(); });
  }

  Scheduler& scheduler_;
  Fleet& fleet_;
  Host& stranger_;
  bool stopped_ = false;
};

void AddProxies(Cluster& cluster, Fleet& fleet, Host& stranger, Random& random) {
  fleet.usual.delay = std::array<Duration, 3>{100us, 2ms, 15ms}.at(random.Below(3));
  fleet.usual.window = random.Percent(40) ? 300 : 1 << 20;
  for (std::uint64_t left = 3 + random.Below(3); left > 0; --left) {
    ProxyOptions options;
    // The middle size holds two or three ranges, so they keep evicting each other.
    options.cache_bytes = std::array<std::size_t, 4>{0, 4000, 4000, 1 << 20}.at(random.Below(4));
    if (random.Percent(30)) options.cache_prefixes = {random.Percent(50) ? "k" : ""};
    if (fleet.size() >= 2 && random.Percent(60)) {
      fleet.Add({"p0", "p1"}, options);
      continue;
    }
    std::vector<std::string> endpoints{"members"};
    std::map<std::string, Host*> misleading;
    for (std::size_t i = 0; i < cluster.size(); ++i) {
      const std::string& name = cluster.host(i).options.name;
      if (random.Percent(40)) {
        endpoints.push_back(name);
      } else if (random.Percent(40)) {
        misleading[name] = &stranger;
        cluster.scheduler.Count("stranger at an advertised URL");
      }
    }
    fleet.Add(endpoints, options).addresses = misleading;
  }
}

std::optional<std::string> Simulate(std::uint64_t seed, Counts& counts) {
  Random random(seed);
  MemberOptions options;
  options.snapshot_bytes = 2000 + random.Below(40000);
  options.segment_bytes = 2000 + random.Below(20000);
  options.most_tail_bytes = random.Below(60000);
  options.least_tail_bytes = 0;
  options.disk_stall_limit = 4s;
  Cluster cluster(random.Next(), random.Percent(80) ? 3 : 5, options);
  Scheduler& scheduler = cluster.scheduler;
  cluster.VaryPaces();
  if (random.Percent(50)) {
    cluster.network.Everywhere(
        [&](Path& path) { path.jitter = path.delay = random.Between(1ms, 10ms); });
  }
  if (!cluster.Start()) return "the cluster did not start\n";
  Workload::Options load;
  if (random.Percent(50) && !(load.tenant = EnableAuth(cluster))) return "auth did not come on\n";

  Fleet fleet(cluster);
  Host& stranger = fleet.AddOutsider();
  AddProxies(cluster, fleet, stranger, random);
  // Root never uses the last proxy, so that one must never be sent what only root may read.
  const std::size_t open_to_root = fleet.size() - 1;
  std::optional<Permissions> permissions;
  if (load.tenant) permissions.emplace(cluster, fleet, fleet[open_to_root]);
  load.entrance = [&]() -> Service& {
    if (scheduler.random.Percent(25)) return cluster.host(scheduler.random.Below(cluster.size()));
    return fleet[scheduler.random.Below(open_to_root)];
  };
  Workload workload(cluster, load);
  Counter counter(cluster, fleet, open_to_root);
  std::deque<StaleReader> readers;
  for (std::size_t i = 0; i < open_to_root; ++i) readers.emplace_back(cluster, fleet[i]);

  ProxyChaos proxy_chaos(scheduler, fleet, stranger);
  Chaos chaos(cluster);
  scheduler.RunFor(12s);
  proxy_chaos.Stop();
  chaos.Stop();
  if (permissions) permissions->Finish();
  counter.Stop();
  for (StaleReader& reader : readers) reader.Stop();
  workload.Finish();
  chaos.Abandon();
  counter.Check();
  for (const StaleReader& reader : readers) reader.Check(workload.ledger());
  if (scheduler.violation().empty() && random.Percent(30)) {
    CheckSuccession(cluster, fleet, random.Percent(60) ? nullptr : &stranger);
  }
  if (scheduler.violation().empty()) CheckUntouched(cluster, stranger);

  for (const auto& [kind, count] : scheduler.counts()) counts[kind] += count;
  if (scheduler.violation().empty()) return std::nullopt;
  return scheduler.RecentTrace();
}
}  // namespace
}  // namespace holdfast::sim

int main(int argc, char** argv) {
  static constexpr auto kExpected = std::to_array<std::string_view>(
      {"put", "read", "watch", "watch progress", "lease renewed", "anonymous caller denied",
       "guest allowed", "guest denied", "revoked token denied at a proxy", "proxy killed",
       "endpoint reused", "stranger at an advertised URL", "successor followed", "stranger refused",
       "early commit", "quorum read"});
  return holdfast::sim::RunSeeds(argc, argv, holdfast::sim::Simulate, kExpected);
}
