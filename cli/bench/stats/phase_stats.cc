#include "cli/bench/stats/phase_stats.h"

#include "core/api/errors.h"

namespace holdfast::cli::bench {
void PhaseStats::Count(Operation& operation, Duration time, const Status& status) {
  if (status.ok()) {
    ++operation.done;
    operation.times.Add(time);
    return;
  }
  ++operation.failed;
  const Error& error = status.error();
  CountError(error);
  if (error.code == Code::kDeadlineExceeded ||
      error.message.starts_with(errors::kTimedOut.message)) {
    operation.times.Add(time);
  }
}

void PhaseStats::CountError(const Error& error, std::int64_t times) {
  if (!first_error) first_error = error;
  error_count += times;
  const std::string message = error.ToString();
  const bool has_room = errors.size() < kMaxMessages || errors.contains(message);
  errors[has_room ? message : "other errors"] += times;
}

PhaseStats::Operation PhaseStats::AllRequests() const {
  Operation all;
  for (const auto& [name, operation] : requests) {
    all.done += operation.done;
    all.failed += operation.failed;
    all.times.Merge(operation.times);
  }
  return all;
}
}  // namespace holdfast::cli::bench
