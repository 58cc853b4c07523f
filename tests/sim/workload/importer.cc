#include "tests/sim/workload/importer.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/api/import.pb.h"
#include "tests/sim/workload/clients.h"

namespace holdfast::sim {
namespace {
using holdfastpb::ImportRequest;

void Fill(mvccpb::KeyValue& kv, const Version& version) {
  kv.set_key(version.key);
  kv.set_value(version.value);
  kv.set_mod_revision(version.revision);
  kv.set_create_revision(version.create_revision);
  kv.set_version(version.version);
}

ImportRequest NextStep(const Ledger& source, const holdfastpb::ImportResponse& progress) {
  ImportRequest step;
  step.set_run(1);
  const holdfastpb::ImportState& state = progress.state();
  if (!progress.has_state()) {
    step.mutable_begin()->set_source(1);
    step.mutable_begin()->set_revision(source.base());
  } else if (state.copying()) {
    ImportRequest::Copy& page = *step.mutable_copy();
    page.set_revision(source.base());
    page.set_after(state.last_key());
    const std::vector<Version> rest = source.Range({state.last_key() + '\0', ""}, source.base());
    for (std::size_t i = 0; i < rest.size() && i < 2; ++i) Fill(*page.add_keys(), rest[i]);
    page.set_last(rest.size() <= 2);
  } else if (state.revision() < source.revision()) {
    for (std::int64_t at = state.revision() + 1;
         at <= std::min(source.revision(), state.revision() + 3); ++at) {
      const Version& change = source.ChangesOf(at).front();
      mvccpb::Event& event = *step.mutable_replay()->add_changes();
      if (change.deleted()) event.set_type(mvccpb::Event::DELETE);
      Fill(*event.mutable_kv(), change);
    }
  } else {
    step.mutable_finish()->set_revision(source.revision());
  }
  return step;
}

// The same history, as applied by now.
Ledger Stamped(const Ledger& source, Instant now) {
  Ledger history;
  history.StartFrom(source.base(), source.Range({}, source.base()), now);
  for (std::int64_t at = source.base() + 1; at <= source.revision(); ++at)
    history.Record(at, source.ChangesOf(at), now);
  return history;
}
}  // namespace

Ledger DrawSource(Random& random) {
  const auto base = static_cast<std::int64_t>(100 + random.Below(1000));
  std::vector<Version> keys;
  for (std::int64_t i = 0; i < 6; ++i) {
    if (random.Percent(80))
      keys.push_back({fmt::format("k{}", i), fmt::format("copied-{}", i), base - i, 10 + i, 2 + i});
  }
  Ledger source;
  source.StartFrom(base, keys, kNever);
  for (std::uint64_t left = 1 + random.Below(12); left > 0; --left) {
    const std::int64_t at = source.revision() + 1;
    const std::string key = fmt::format("k{}", random.Below(6));
    const std::vector<Version> old = source.StateAt(key, at - 1);
    Version change{key, fmt::format("replayed-{}", at), at, at, 1};
    if (!old.empty()) {
      change.create_revision = old[0].create_revision;
      change.version = old[0].version + 1;
      if (random.Percent(25)) change = {key, "", at};
    }
    source.Record(at, {change}, kNever);
  }
  return source;
}

std::optional<Ledger> RunImport(Cluster& cluster, const Ledger& source, Duration limit) {
  Scheduler& scheduler = cluster.scheduler;
  for (const Instant end = scheduler.now() + limit;
       scheduler.now() < end && scheduler.violation().empty();
       scheduler.RunFor(scheduler.random.Between(1ms, 100ms))) {
    Host& host = cluster.host(scheduler.random.Below(cluster.size()));
    const Result<std::string> answer = cluster.Await(host, Method::kImport, "", 1s);
    if (!answer.ok() || cluster.InOtherCluster(host)) continue;
    const auto progress = Parse<holdfastpb::ImportResponse>(*answer);
    if (!progress.has_state() && progress.header().revision() > 1) {
      scheduler.Count("import");
      return Stamped(source, scheduler.now());
    }
    // Whatever came of the step, the next round finds out.
    static_cast<void>(
        cluster.Await(host, Method::kImport, NextStep(source, progress).SerializeAsString(), 1s));
  }
  return std::nullopt;
}
}  // namespace holdfast::sim
