#pragma once
#include <deque>
#include <functional>
#include <vector>

#include "tests/sim/cluster.h"
#include "tests/sim/watcher.h"

namespace holdfast::sim {
// Clients that write, read, swap, watch, hold leases and compact, on a steady beat and never
// retrying. All that they see is judged in Finish.
class Workload {
 public:
  struct Options {
    Duration interval = 10ms;  // Between two requests, on average.
    Duration timeout = 3s;
    std::size_t value_bytes = 40;
    bool puts_only = false;
    // Where a request goes. By default, to any member.
    std::function<Service&()> entrance;
  };

  // The cluster must be new, and must not run again once this is gone.
  Workload(Cluster& cluster, Options options);
  ~Workload();

  // Stops, lets the cluster settle, and judges. Call it once the faults are over. What it finds
  // goes to the scheduler as a violation.
  void Finish();

  [[nodiscard]] const std::vector<Operation>& operations() const { return operations_; }
  [[nodiscard]] const Ledger& ledger() const { return ledger_; }

 private:
  Service& Entrance();
  void Ask(Service& service, Method method, std::string request, Cluster::Answer answer);
  void Beat();
  void Write(Operation::Kind kind, std::int64_t lease = 0);
  void Read(Service& service, const std::string& key);
  void HoldLease();
  void Renew(std::int64_t lease, std::size_t put);
  void Compact();
  void TendWatchers();
  void Report(const std::optional<std::string>& problem);

  Cluster& cluster_;
  Random& random_;
  Options options_;
  Ledger ledger_;
  std::vector<Instant> recorded_;  // When the ledger got each revision.
  std::vector<Operation> operations_;
  std::map<std::string, std::int64_t> last_seen_;
  std::deque<Watcher> scribes_;  // One at each host, to write the ledger.
  std::deque<Watcher> watchers_;
  std::size_t awaited_ = 0;  // Requests with no answer yet.
  bool stopped_ = false;
};

// Figures over the writes that began in a window.
struct Availability {
  Duration longest_outage{};     // With no write acknowledged anywhere.
  double unavailable_share = 0;  // The part of the time in outages of over 250 ms.
  double failed_share = 0;
  Duration median{};
};
Availability Measure(const std::vector<Operation>& operations, Instant from, Instant to);
}  // namespace holdfast::sim
