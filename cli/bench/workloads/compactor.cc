#include "cli/bench/workloads/compactor.h"

#include <utility>

#include "cli/bench/transport/messages.h"
#include "core/api/errors.h"
#include "core/api/wire.h"

namespace holdfast::cli::bench {
Compactor::Compactor(Bench& bench, Duration period)
    : bench_(bench), period_(period), timer_(bench.session.loop, [this] { Tick(); }) {
  timer_.Set(Now());
}

Compactor::~Compactor() {
  for (const CallPtr& call : {reading_, compacting_}) {
    if (call != nullptr) call->Cancel();
  }
}

void Compactor::Tick() {
  timer_.Set(Now() + period_);
  const auto idle = [](const CallPtr& call) { return call == nullptr || call->done(); };
  if (idle(compacting_) && seen_ > compacted_) Compact();
  if (idle(reading_)) ReadRevision();
}

void Compactor::ReadRevision() {
  const auto on_answer = [this](std::string_view answer) {
    if (const auto page = ReadPage(answer); page.ok()) seen_ = page->revision;
  };
  const auto on_end = [this](const Status& status) {
    if (!status.ok()) bench_.driver.stats().CountError(status.error());
  };
  reading_ = bench_.connections.Start(Method::kRange, GetMessage(bench_.data.shape().root, false),
                                      Now() + bench_.session.options.timeout, {on_answer, on_end});
}

void Compactor::Compact() {
  compacted_ = seen_;
  std::string request;
  wire::AppendNumber(request, 1, compacted_);
  const auto on_end = [this, sent = Now()](const Status& status) {
    // Somebody else has compacted that far, which is as good.
    const bool beaten = !status.ok() && status.error() == errors::kCompacted;
    PhaseStats& stats = bench_.driver.stats();
    stats.Count(stats.background["compaction"], Now() - sent, beaten ? Status() : status);
  };
  compacting_ = bench_.connections.Start(Method::kCompact, std::move(request),
                                         Now() + bench_.session.options.timeout,
                                         {[](std::string_view) {}, on_end});
}
}  // namespace holdfast::cli::bench
