#pragma once
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "cli/bench/stats/phase_stats.h"
#include "cli/bench/transport/connection_pool.h"
#include "cli/bench/workloads/schedule.h"

namespace holdfast::cli::bench {
struct Request {
  std::string_view operation;  // Its row in the report.
  Method method;
  std::string body;
  // Sees each message of the answer. An error fails the request.
  std::function<Status(std::string_view)> check{};
  std::int64_t stored_bytes = 0;             // What it adds to the cluster's history.
  const ErrorKind* ignored_error = nullptr;  // An error that is as good as success.
};

// What a write of this size is taken to add to a cluster, with its index and history.
constexpr std::int64_t EstimateStoredBytes(std::size_t message_bytes) {
  return static_cast<std::int64_t>(message_bytes) + 150;
}

enum class Purpose : std::uint8_t {
  kPrepare,  // Ends at the first error, or when interrupted.
  kMeasure,  // Counts errors and goes on, unless the cluster is full. Ends when interrupted.
  kCleanUp,  // Ends only at the first error.
};

// Sends the requests of one phase after another, and times them.
class Driver {
 public:
  struct Limits {
    Duration timeout;           // For each request, from when it was due.
    std::int64_t stored_bytes;  // Over all phases.
  };

  Driver(Loop& loop, ConnectionPool& connections, Limits limits, bool quiet);

  // Runs the loop until every request is answered. `label` is for the progress line.
  void Run(std::string_view label, Purpose purpose, const LoadLimits& load,
           std::function<Request()> next);
  // Runs a phase that is not measured, and fails unless all of it was done.
  Status Complete(std::string_view label, Purpose purpose, const LoadLimits& load,
                  std::function<Request()> next);
  // Runs the loop until `condition` holds. False if the timeout passed first.
  bool Await(const std::function<bool()>& condition);

  // Erases the progress line from a terminal, before anything else is printed.
  void ClearProgress();
  void Interrupt();
  [[nodiscard]] bool interrupted() const { return interrupted_; }
  // These belong to the phase that is running, or else to the last one.
  PhaseStats& stats() { return stats_; }
  // The bytes that may still be stored.
  [[nodiscard]] std::int64_t write_budget() const { return limits_.stored_bytes; }

 private:
  struct PendingRequest;

  void SendDue();
  void Send(Request request, Instant due);
  void OnResponse(const PendingRequest& pending, const Status& status);
  void EndEarly(std::string why);
  void ShowProgress();
  void PrintProgress(const std::string& line);

  Loop& loop_;
  ConnectionPool& connections_;
  Limits limits_;
  bool quiet_;
  bool progress_shown_ = false;
  Timer send_timer_;
  Timer progress_timer_;
  bool interrupted_ = false;

  // The state of the current phase.
  std::string label_;
  Purpose purpose_ = Purpose::kPrepare;
  LoadLimits load_;
  std::function<Request()> next_;
  std::optional<Schedule> schedule_;  // Empty between phases.
  std::int64_t in_flight_ = 0;
  PhaseStats stats_;
};
}  // namespace holdfast::cli::bench
