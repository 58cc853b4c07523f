#include "cli/bench/workloads/driver.h"

#include <fmt/core.h>

#include <memory>
#include <utility>

#include "core/api/errors.h"

namespace holdfast::cli::bench {
namespace {
constexpr ErrorKind kNeverSent{Code::kDeadlineExceeded,
                               "timed out before it could be sent; the rate is too high for the "
                               "server, or for --concurrency"};
// So that a rate beyond this machine cannot keep the loop from its sockets and signals.
constexpr int kSendsPerTurn = 1024;
}  // namespace

struct Driver::Flight {
  Tally::Operation* operation;
  Instant due;
  std::function<Status(std::string_view)> check;
  const ErrorKind* harmless;
  Status verdict;
};

Driver::Driver(Loop& loop, Links& links, Progress& progress, Limits limits)
    : loop_(loop),
      links_(links),
      progress_(progress),
      limits_(limits),
      send_timer_(loop, [this] { SendDue(); }),
      progress_timer_(loop, [this] { ShowProgress(); }) {}

void Driver::Run(std::string_view label, Purpose purpose, const Pace& pace,
                 std::function<Request()> next) {
  label_ = label;
  purpose_ = purpose;
  pace_ = pace;
  next_ = std::move(next);
  tally_ = {};
  if (interrupted_ && purpose != Purpose::kCleanUp) return CutShort("interrupted");
  if (purpose == Purpose::kMeasure) progress_.Show(label_);
  schedule_.emplace(pace, Now());
  progress_timer_.Set(Now() + 1s);
  send_timer_.Set(Now());
  while (schedule_) loop_.Run();
  progress_timer_.Set(kNever);
  send_timer_.Set(kNever);
  progress_.Clear();
}

Status Driver::Complete(std::string_view label, Purpose purpose, const Pace& pace,
                        std::function<Request()> next) {
  Run(label, purpose, pace, std::move(next));
  if (tally_.first_error) return *tally_.first_error;
  if (!tally_.cut_short.empty()) return Error(Code::kCancelled, label_, tally_.cut_short);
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
  CutShort("interrupted");
  SendDue();
}

void Driver::CutShort(std::string why) {
  if (tally_.cut_short.empty()) tally_.cut_short = std::move(why);
}

void Driver::SendDue() {
  for (int sends = 0; schedule_; ++sends) {
    const Instant now = Now();
    const Instant due = tally_.cut_short.empty() ? schedule_->Due(now) : kNever;
    if (due == kNever) {
      if (in_flight_ > 0) return;
      tally_.elapsed = now - schedule_->start();
      schedule_.reset();
      return loop_.Stop();
    }
    if (pace_.in_flight == 0) return send_timer_.Set(schedule_->end());
    if (in_flight_ == pace_.in_flight) return;
    if (due > now || sends == kSendsPerTurn) return send_timer_.Set(due);
    schedule_->Advance();
    Send(next_(), due);
  }
}

void Driver::Send(Request request, Instant due) {
  if (request.stored_bytes > limits_.stored_bytes) return CutShort("--max-written was reached");
  Tally::Operation& operation = tally_.requests[request.operation];
  const Instant deadline = due + limits_.timeout;
  if (const Instant now = Now(); now >= deadline) {
    return tally_.Count(operation, now - due, kNeverSent);
  }
  limits_.stored_bytes -= request.stored_bytes;
  ++in_flight_;
  auto flight = std::make_shared<Flight>(
      Flight{&operation, due, std::move(request.check), request.harmless, {}});
  const auto on_message = [flight = flight.get()](std::string_view message) {
    if (flight->check && flight->verdict.ok()) flight->verdict = flight->check(message);
  };
  const auto on_end = [this, flight](const Status& status) {
    const bool fine =
        status.ok() || (flight->harmless != nullptr && status.error() == *flight->harmless);
    Land(*flight, fine ? flight->verdict : status);
  };
  links_.Start(request.method, std::move(request.body), deadline, {on_message, on_end});
}

void Driver::Land(const Flight& flight, const Status& status) {
  --in_flight_;
  tally_.Count(*flight.operation, Now() - flight.due, status);
  if (!status.ok()) {
    if (status.error() == errors::kInvalidToken) links_.LogInAgain();
    if (status.error() == errors::kNoSpace) CutShort("the cluster is full");
    if (purpose_ != Purpose::kMeasure) CutShort("a request failed");
  }
  SendDue();
}

void Driver::ShowProgress() {
  if (!schedule_) return;
  const double seconds = (Now() - schedule_->start()) / 1.0s;
  const Tally::Operation all = tally_.AllRequests();
  std::string line = fmt::format("{}: {:.0f} s", label_, seconds);
  if (pace_.requests != kUnlimited) line += fmt::format(", {}%", all.done * 100 / pace_.requests);
  if (purpose_ == Purpose::kMeasure && pace_.in_flight > 0) {
    line += fmt::format(", {:.0f} requests/s, p99 {:.2f} ms",
                        static_cast<double>(all.done) / seconds, all.times.Quantile(0.99) / 1.0ms);
  }
  if (tally_.error_count > 0) line += fmt::format(", {} errors", tally_.error_count);
  progress_.Show(line);
  progress_timer_.Set(Now() + 1s);
}
}  // namespace holdfast::cli::bench
