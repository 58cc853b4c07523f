#pragma once
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/sim/checks/invariants.h"
#include "tests/sim/fake_network.h"
#include "tests/sim/host.h"
#include "tests/sim/sim_call.h"

namespace holdfast::sim {
// Real members on simulated hosts, named m0, m1 and so on. Nothing runs until the scheduler does.
class Cluster {
 public:
  using Answer = std::function<void(const Result<std::string>&)>;

  Cluster(std::uint64_t seed, std::size_t size, const MemberOptions& options = {},
          const ServerOptions& frontend = {});

  // Starts every host, and runs until all follow one leader. False if they do not.
  bool Start();
  // A host for a member that is yet to be added. It is not started.
  Host& AddHost();

  [[nodiscard]] std::size_t size() const { return hosts_.size(); }
  Host& host(std::size_t index) { return hosts_.at(index); }
  // Null unless that member is up.
  [[nodiscard]] const Host* HostOf(MemberId id) const;
  // Whether it has entered a cluster other than the one that is being checked.
  [[nodiscard]] bool InOtherCluster(const Host& host) const;
  // The host that claims to lead in the highest term.
  [[nodiscard]] std::optional<std::size_t> leader() const;
  // Whether it is up, and a voter by its own log.
  [[nodiscard]] bool Votes(std::size_t index) const;
  // Whether all that are up follow one leader, and have applied all of its log.
  [[nodiscard]] bool Settled() const;
  // Whether any state is, or may be, wrong: not all hosts that have a place are up and the same.
  bool Divided();
  bool Settle(Duration limit = 60s);

  // A unary call, cancelled with Code::kDeadlineExceeded after `timeout`. By default it is root's.
  void Ask(Service& service, Method method, std::string request, Duration timeout, Answer answer,
           const CredentialsPtr& caller = nullptr);
  // The same, running the scheduler until it is answered.
  Result<std::string> Await(Service& service, Method method, std::string request,
                            Duration timeout = 20s);

  Scheduler scheduler;
  FakeNetwork network{scheduler};
  Invariants invariants{scheduler};
  CredentialsPtr root = std::make_shared<Credentials>();  // Empty while auth is off.
  // Called after each turn of each member, once the invariants have been checked.
  std::vector<std::function<void(Host&)>> observers;

  // From now on each host, and each new one, slices and reads at a pace of its own.
  void VaryPaces();

 private:
  Host& NewHost(std::size_t listed);

  MemberOptions options_;
  ServerOptions frontend_;
  bool paces_vary_ = false;
  std::deque<Host> hosts_;
};
}  // namespace holdfast::sim
