#include "cli/bench/workloads/driver.h"

#include <fmt/core.h>
#include <unistd.h>

#include <memory>
#include <utility>

#include "cli/common/console.h"
#include "core/api/errors.h"

namespace holdfast::cli::bench {
namespace {
constexpr ErrorKind kNeverSent{Code::kDeadlineExceeded,
                               "timed out before it could be sent; the rate is too high for the "
                               "server, or for --concurrency"};
// So that a rate beyond this machine cannot keep the loop from its sockets and signals.
constexpr int kSendsPerTurn = 1024;
}  // namespace

struct Driver::PendingRequest {
  PhaseStats::Operation* operation;
  Instant due;
  std::function<Status(std::string_view)> check;
  const ErrorKind* ignored_error;
  Status check_result;
};

Driver::Driver(Loop& loop, ConnectionPool& connections, Limits limits, bool quiet)
    : loop_(loop),
      connections_(connections),
      limits_(limits),
      quiet_(quiet),
      send_timer_(loop, [this] { SendDue(); }),
      progress_timer_(loop, [this] { ShowProgress(); }) {}

void Driver::Run(std::string_view label, Purpose purpose, const LoadLimits& load,
                 std::function<Request()> next) {
  label_ = label;
  purpose_ = purpose;
  load_ = load;
  next_ = std::move(next);
  stats_ = {};
  if (interrupted_ && purpose != Purpose::kCleanUp) return EndEarly("interrupted");
  if (purpose == Purpose::kMeasure) PrintProgress(label_);
  schedule_.emplace(load, Now());
  progress_timer_.Set(Now() + 1s);
  send_timer_.Set(Now());
  while (schedule_) loop_.Run();
  progress_timer_.Set(kNever);
  send_timer_.Set(kNever);
  ClearProgress();
}

Status Driver::Complete(std::string_view label, Purpose purpose, const LoadLimits& load,
                        std::function<Request()> next) {
  Run(label, purpose, load, std::move(next));
  if (stats_.first_error) return *stats_.first_error;
  if (!stats_.early_end_reason.empty())
    return Error(Code::kCancelled, label_, stats_.early_end_reason);
  return {};
}

bool Driver::Await(const std::function<bool()>& condition) {
  const Instant deadline = Now() + limits_.timeout;
  Timer poll(loop_, [this] { loop_.Stop(); });
  while (!condition() && Now() < deadline) {
    poll.Set(Now() + 2ms);
    loop_.Run();
  }
  return condition();
}

void Driver::Interrupt() {
  interrupted_ = true;
  if (!schedule_ || purpose_ == Purpose::kCleanUp) return;
  EndEarly("interrupted");
  SendDue();
}

void Driver::EndEarly(std::string why) {
  if (stats_.early_end_reason.empty()) stats_.early_end_reason = std::move(why);
}

void Driver::SendDue() {
  for (int sends = 0; schedule_; ++sends) {
    const Instant now = Now();
    const Instant due = stats_.early_end_reason.empty() ? schedule_->Due(now) : kNever;
    if (due == kNever) {
      if (in_flight_ > 0) return;
      stats_.elapsed = now - schedule_->start();
      schedule_.reset();
      return loop_.Stop();
    }
    if (load_.in_flight == 0) return send_timer_.Set(schedule_->end());
    if (in_flight_ == load_.in_flight) return;
    if (due > now || sends == kSendsPerTurn) return send_timer_.Set(due);
    schedule_->Advance();
    Send(next_(), due);
  }
}

void Driver::Send(Request request, Instant due) {
  if (request.stored_bytes > limits_.stored_bytes) return EndEarly("--max-written was reached");
  PhaseStats::Operation& operation = stats_.requests[request.operation];
  const Instant deadline = due + limits_.timeout;
  if (const Instant now = Now(); now >= deadline) {
    return stats_.Count(operation, now - due, kNeverSent);
  }
  limits_.stored_bytes -= request.stored_bytes;
  ++in_flight_;
  auto pending = std::make_shared<PendingRequest>(
      PendingRequest{&operation, due, std::move(request.check), request.ignored_error, {}});
  const auto on_message = [pending = pending.get()](std::string_view message) {
    if (pending->check && pending->check_result.ok())
      pending->check_result = pending->check(message);
  };
  const auto on_end = [this, pending](const Status& status) {
    const bool fine = status.ok() || (pending->ignored_error != nullptr &&
                                      status.error() == *pending->ignored_error);
    OnResponse(*pending, fine ? pending->check_result : status);
  };
  connections_.Start(request.method, std::move(request.body), deadline, {on_message, on_end});
}

void Driver::OnResponse(const PendingRequest& pending, const Status& status) {
  --in_flight_;
  stats_.Count(*pending.operation, Now() - pending.due, status);
  if (!status.ok()) {
    if (status.error() == errors::kInvalidToken) connections_.LogInAgain();
    if (status.error() == errors::kNoSpace) EndEarly("the cluster is full");
    if (purpose_ != Purpose::kMeasure) EndEarly("a request failed");
  }
  SendDue();
}

void Driver::ShowProgress() {
  if (!schedule_) return;
  const double seconds = (Now() - schedule_->start()) / 1.0s;
  const PhaseStats::Operation all = stats_.AllRequests();
  std::string line = fmt::format("{}: {:.0f} s", label_, seconds);
  if (load_.requests != kUnlimited) line += fmt::format(", {}%", all.done * 100 / load_.requests);
  if (purpose_ == Purpose::kMeasure && load_.in_flight > 0) {
    line += fmt::format(", {:.0f} requests/s, p99 {:.2f} ms",
                        static_cast<double>(all.done) / seconds, all.times.Quantile(0.99) / 1.0ms);
  }
  if (stats_.error_count > 0) line += fmt::format(", {} errors", stats_.error_count);
  PrintProgress(line);
  progress_timer_.Set(Now() + 1s);
}

// On a terminal each line is drawn over the last.
void Driver::PrintProgress(const std::string& line) {
  if (quiet_) return;
  ClearProgress();
  progress_shown_ = isatty(STDERR_FILENO) == 1;
  PrintToStderr(progress_shown_ ? line : line + "\n");
}

void Driver::ClearProgress() {
  if (std::exchange(progress_shown_, false)) PrintToStderr("\r\033[K");
}
}  // namespace holdfast::cli::bench
