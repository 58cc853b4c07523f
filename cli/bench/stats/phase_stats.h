#pragma once
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cli/bench/stats/histogram.h"
#include "core/base/result.h"

namespace holdfast::cli::bench {
// What happened in one phase of a run. Names of operations must be string literals.
struct PhaseStats {
  struct Operation {
    std::int64_t done = 0;
    std::int64_t failed = 0;
    // Those that timed out are here too: leaving out the slowest would flatter the server.
    Histogram times;
  };

  // Beyond so many different messages, errors are counted under one.
  static constexpr std::size_t kMaxMessages = 20;

  void Count(Operation& operation, Duration time, const Status& status);
  void CountError(const Error& error, std::int64_t times = 1);
  [[nodiscard]] Operation AllRequests() const;

  std::map<std::string_view, Operation> requests;
  // What goes on beside the load, and is left out of its totals: watch events and compactions.
  std::map<std::string_view, Operation> background;
  std::map<std::string, std::int64_t> errors;
  std::optional<Error> first_error;
  std::int64_t error_count = 0;
  std::int64_t conflicts = 0;  // Compare-and-swaps that lost a race, which is not an error.
  Duration elapsed{};
  std::string early_end_reason;  // Why the phase ended early, if it did.
};
}  // namespace holdfast::cli::bench
