#pragma once
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "cli/bench/workloads/driver.h"
#include "core/api/key_range.h"

// The watchers and leases that a workload keeps open during a run.
namespace holdfast::cli::bench {
// Watches of ranges, with previous values. One that ends or is cancelled is counted as an error.
class Watchers {
 public:
  Watchers(ConnectionPool& connections, Driver& driver)
      : connections_(connections), driver_(driver) {}
  ~Watchers() { Close(); }

  // Returns once the server has confirmed them all. `on_event` is given each new value.
  Status Open(std::int64_t count, std::int64_t per_stream,
              const std::function<KeyRange(std::int64_t)>& range_of,
              std::function<void(std::string_view)> on_event);
  void Close();

 private:
  void OnMessage(std::string_view message);
  void Fail(const Error& error);

  ConnectionPool& connections_;
  Driver& driver_;
  std::function<void(std::string_view)> on_event_;
  std::vector<CallPtr> streams_;
  std::int64_t created_ = 0;
  std::optional<Error> failure_;
};

// Leases that outlast the run, and that end by themselves if it is killed.
class Leases {
 public:
  Leases(Driver& driver, Duration run) : driver_(driver), seconds_((run + 10min) / 1s) {}

  // Must outlive the request.
  Request Grant();
  Status RevokeAll();

  [[nodiscard]] std::int64_t newest() const { return ids_.back(); }

 private:
  Driver& driver_;
  std::int64_t seconds_;
  std::vector<std::int64_t> ids_;
};
}  // namespace holdfast::cli::bench
