#include "cli/server/readiness.h"

#include "cli/common/console.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/io/notify.h"

namespace holdfast::cli {
namespace {
constexpr Duration kLookInterval = 50ms;
constexpr Duration kProbeTimeout = 2s;
}  // namespace

class Readiness::Probe final : public Call {
 public:
  explicit Probe(CallInfo info) : Call(std::move(info), {}) {}

  std::string problem = "waiting for a majority of the members";  // Empty if all is well.

 private:
  void DoSend(std::string_view message) override {
    holdfastpb::HealthResponse health;
    if (ParseMessage(message, health).ok()) problem = health.problem();
  }
  void DoFinish(const Status& status) override {
    if (!status.ok()) problem = status.error().ToString();
  }
};

Readiness::Readiness(Loop& loop, Service& service)
    : service_(service), timer_(loop, [this] { Look(); }) {
  if (HasServiceManager()) timer_.Set(Now());
}

Readiness::~Readiness() = default;

void Readiness::Look() {
  if (probe_ != nullptr && (probe_->done() || Now() >= probe_->info().deadline)) {
    probe_->Cancel();
    const std::string problem = std::exchange(probe_, nullptr)->problem;
    if (!problem.empty()) {
      NotifyServiceManager("STATUS=Not ready: " + Printable(problem));
    } else if (NotifyServiceManager("READY=1\nSTATUS=")) {
      return;
    }
  }
  if (probe_ == nullptr) {
    CallInfo info;
    info.method = Method::kHealth;
    info.credentials = std::make_shared<Credentials>();
    info.deadline = Now() + kProbeTimeout;
    probe_ = std::make_shared<Probe>(std::move(info));
    service_.Serve(probe_);
  }
  timer_.Set(Now() + kLookInterval);
}

void Readiness::Stopping() {
  timer_.Set(kNever);
  NotifyServiceManager("STOPPING=1");
}
}  // namespace holdfast::cli
