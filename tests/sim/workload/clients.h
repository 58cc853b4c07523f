#pragma once
#include <functional>
#include <string>
#include <vector>

#include "core/base/check.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/checks/operation.h"
#include "tests/sim/cluster.h"

namespace holdfast::sim {
template <typename Response>
Response Parse(const std::string& bytes) {
  Response response;
  HOLDFAST_CHECK(response.ParseFromString(bytes));
  return response;
}

// Whether the error promises that the write will never be applied.
bool Refused(const Error& error);

// Carries the calls of a workload's clients, which never retry, and records their KV operations.
class Clients {
 public:
  using Done = std::function<void(const Operation&)>;

  // Without an `entrance`, calls go straight to the members.
  Clients(Cluster& cluster, const Ledger& history, Duration timeout,
          std::function<Service&()> entrance)
      : cluster_(cluster), history_(history), timeout_(timeout), entrance_(std::move(entrance)) {}

  Service& Pick();
  // Root's call, unless there is a `caller`.
  void Ask(Service& service, Method method, std::string request, Cluster::Answer answer,
           const CredentialsPtr& caller = nullptr);
  // The same for a stream, which gets `request` as its one message if it takes messages.
  std::shared_ptr<SimCall> Open(Service& service, Method method, const std::string& request,
                                std::function<void(const std::string&)> on_message,
                                std::function<void(const Status&)> on_finish = nullptr,
                                const CredentialsPtr& caller = nullptr);
  // One operation with no compare is sent by its own method. `done` gets only answers and refusals.
  void Submit(Service& service, etcdserverpb::TxnRequest request, Done done = nullptr,
              const CredentialsPtr& caller = nullptr);
  // Runs `work` after a delay, unless the clients have stopped by then.
  void After(Duration delay, std::function<void()> work);
  // A value that no other request puts.
  std::string NewValue(std::size_t bytes);
  // A member knows nothing until it has caught up, so it never answers from before its disk was
  // new.
  [[nodiscard]] std::int64_t LeastStaleRevision(Service& service) const;

  [[nodiscard]] bool idle() const { return awaited_ == 0; }
  [[nodiscard]] const std::vector<Operation>& operations() const { return operations_; }

  std::int64_t compacted = 0;  // By the last compaction that was acknowledged.
  bool stopped = false;        // No new calls begin.
  bool gone = false;           // No answers are taken either.

 private:
  void Complete(Operation& op, Method method, const Result<std::string>& answer);

  Cluster& cluster_;
  const Ledger& history_;
  Duration timeout_;
  std::function<Service&()> entrance_;
  std::vector<Operation> operations_;
  std::size_t awaited_ = 0;
  std::uint64_t values_ = 0;
};
}  // namespace holdfast::sim
