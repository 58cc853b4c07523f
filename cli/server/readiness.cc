#include "cli/server/readiness.h"

#include "cli/common/console.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/io/notify.h"

namespace holdfast::cli {
namespace {
constexpr Duration kPollInterval = 50ms;
constexpr Duration kProbeTimeout = 2s;

// Empty if the service is healthy.
std::string HealthProblem(const UnaryCall& probe) {
  if (!probe.done()) return "waiting for a majority of the members";
  if (!probe.status().ok()) return probe.status().error().ToString();
  const auto health = Parsed<holdfastpb::HealthResponse>(probe.answer());
  return health.ok() ? health->problem() : health.error().ToString();
}
}  // namespace

Readiness::Readiness(Loop& loop, Service& service, std::function<void()> on_ready)
    : service_(service), on_ready_(std::move(on_ready)), timer_(loop, [this] { Poll(); }) {
  if (HasServiceManager() || on_ready_) timer_.Set(Now());
}

void Readiness::Poll() {
  if (probe_ != nullptr && (probe_->done() || Now() >= probe_->info().deadline)) {
    const std::string problem = HealthProblem(*probe_);
    std::exchange(probe_, nullptr)->Cancel();
    if (!problem.empty()) {
      NotifyServiceManager("STATUS=Not ready: " + Printable(problem));
    } else {
      if (on_ready_) std::exchange(on_ready_, nullptr)();
      if (!HasServiceManager() || NotifyServiceManager("READY=1\nSTATUS=")) return;
    }
  }
  if (probe_ == nullptr) {
    CallInfo info = InfoFor(Method::kHealth, WithToken(""));
    info.deadline = Now() + kProbeTimeout;
    probe_ = std::make_shared<UnaryCall>(std::move(info), "", [] {});
    service_.Serve(probe_);
  }
  timer_.Set(Now() + kPollInterval);
}

void Readiness::Stopping() {
  timer_.Set(kNever);
  NotifyServiceManager("STOPPING=1");
}
}  // namespace holdfast::cli
