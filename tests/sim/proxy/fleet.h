#pragma once
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "proxy/service/proxy.h"
#include "tests/sim/cluster.h"
#include "tests/sim/proxy/outsider.h"
#include "tests/sim/proxy/wire.h"

namespace holdfast::sim {
class Fleet;

// A machine that may be running a proxy. As a Service it is that proxy's client port.
class ProxyHost : public Service, private Logger {
 public:
  ProxyHost(Fleet& fleet, Scheduler& scheduler, ProxyOptions settings)
      : options(std::move(settings)), fleet_(fleet), scheduler_(scheduler) {}

  void Start();
  void Kill();
  void Pause(Duration time) { paused_until_ = std::max(paused_until_, scheduler_.now() + time); }
  // Moves its monotonic clock, and not the one that counts suspends.
  void JumpClock(Duration forward) { clock_offset_ += forward; }

  void Serve(CallPtr call) override;
  // Runs `work` now, or when a pause ends.
  void Run(std::function<void()> work);

  [[nodiscard]] bool up() const { return proxy_ != nullptr; }
  // Rises with each start.
  [[nodiscard]] std::uint64_t life() const { return life_; }
  // The host that it last chose in this life, such as "m1".
  [[nodiscard]] const std::string& upstream() const { return upstream_; }

  ProxyOptions options;
  // As in Fleet, for this proxy alone.
  std::map<std::string, Host*> addresses;
  // Sees all that this proxy is sent.
  std::function<void(std::string_view)> tap;

 private:
  void Write(LogLevel level, std::string_view line) override;
  void Wake();
  void Turn();

  Fleet& fleet_;
  Scheduler& scheduler_;
  std::unique_ptr<Proxy> proxy_;
  std::vector<std::weak_ptr<Call>> calls_;
  std::string upstream_;
  std::uint64_t life_ = 0;
  Instant paused_until_;
  Duration clock_offset_{};
  Instant timer_at_ = kNever;
  bool woken_ = false;
};

// Real proxies in front of a simulated cluster, named p0, p1 and so on. Each shows its name as a
// certificate. The name "members" leads to any voter that is up, as a balancer's does. The cluster
// must not run again once this is gone.
class Fleet {
 public:
  explicit Fleet(Cluster& cluster) : cluster_(cluster) {}
  ~Fleet();

  // Starts one whose endpoints are these hosts.
  ProxyHost& Add(const std::vector<std::string>& endpoints, ProxyOptions options = {});
  // Another cluster, which proxies reach once an address leads to it.
  Host& AddOutsider(const std::string& backup = "") {
    return outsiders_.emplace_back(cluster_, backup).host();
  }
  [[nodiscard]] std::size_t size() const { return proxies_.size(); }
  ProxyHost& operator[](std::size_t index) { return proxies_.at(index); }

  Wire& wire(const ProxyHost& from, const std::string& to) {
    return wires_.try_emplace({from.options.name, to}, usual).first->second;
  }
  std::unique_ptr<Service> Dial(ProxyHost& from, const Url& url);

  Wire usual;  // What a wire is like at first.
  // The names that lead to an outsider, for every proxy.
  std::map<std::string, Host*> addresses;

 private:
  Host& Resolve(const ProxyHost& from, const std::string& name);

  Cluster& cluster_;
  std::deque<Outsider> outsiders_;
  std::map<std::pair<std::string, std::string>, Wire> wires_;
  std::deque<ProxyHost> proxies_;
};
}  // namespace holdfast::sim
