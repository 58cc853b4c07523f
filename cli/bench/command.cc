// `holdfast bench`: reads the flags, and takes a workload from loading to cleaning up.
#include "cli/common/command.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "cli/bench/stats/cpu_meter.h"
#include "cli/bench/stats/summary.h"
#include "cli/bench/transport/messages.h"
#include "cli/bench/workloads/compactor.h"
#include "cli/bench/workloads/workload.h"
#include "cli/client/invocation.h"
#include "cli/common/console.h"
#include "conf/units.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "core/io/connection.h"
#include "core/runtime/secure_random.h"

namespace holdfast::cli {
namespace bench {
namespace {
constexpr std::string_view kWorkloads = "put|get|mixed|list|kubernetes|idle|load|clean";
// etcd 3.5 does not report its quota.
constexpr std::int64_t kDefaultEtcdQuota = std::int64_t{2} << 30;

// clang-format off
const std::vector<Setting> kSettings{
  {"duration", Kind::kDuration, "10s", "How long to measure."},
  {"requests", Kind::kNumber, "", "Stop after so many, however long they take.", "", "", 1},
  {"rate", Kind::kNumber, "",
   "Send so many a second, and time each from when it was due. Without it, each answer frees the "
   "next request.", "", "", 1, 10'000'000},
  {"concurrency", Kind::kNumber, "64", "The most requests in flight.", "", "", 1, 100'000},
  {"connections", Kind::kNumber, "4", "Dealt out over the endpoints, at least one to each.",
   "", "", 1, 10'000},
  {"keys", Kind::kNumber, "10000", "How many distinct keys.", "", "", 1, DataSet::kMaxKeys},
  {"distribution", Kind::kChoice, "uniform", "How keys are picked. Skewed is Zipf's law.",
   "uniform|skewed"},
  {"value-size", Kind::kBytes, "256", "The size of a value.", "", "", 0, 64 << 20},
  {"max-value-size", Kind::kBytes, "",
   "Spread the sizes up to this: ten times as large is ten times as rare.", "", "", 0, 64 << 20},
  {"read-percent", Kind::kNumber, "90", "For mixed: the share of gets.", "", "", 0, 100},
  {"serializable", Kind::kSwitch, "false", "Let reads be stale."},
  {"page", Kind::kNumber, "500", "Keys in a page of a list; 0 for all in one answer."},
  {"stream", Kind::kSwitch, "false", "For list: read all the keys through RangeStream."},
  {"watchers", Kind::kNumber, "16", "For kubernetes and idle.", "", "", 0, 10'000'000},
  {"leases", Kind::kNumber, "0", "For idle.", "", "", 0, 10'000'000},
  {"compact-every", Kind::kDuration, "",
   "Compact so often. This drops the history of the whole cluster, not only of these keys."},
  {"prefix", Kind::kText, "", "Work under PREFIXholdfast-bench/, and touch no other key.",
   "PREFIX"},
  {"dataset", Kind::kText, "",
   "Keep the keys under this name, and use those that it has. Without it they are deleted.",
   "NAME"},
  {"max-written", Kind::kBytes, "512MiB",
   "Stop before storing more, as it counts against the quota until a compaction. If not given, "
   "also at half of the room that the cluster has left."},
  conf::Repeatable({"metrics", Kind::kUrls, "",
   "Read the servers' CPU time from /metrics at these, in place of the endpoints."}),
  conf::Repeatable({"pids", Kind::kList, "", "Or from these processes on this machine.",
   "PID,..."}),
  {"quiet", Kind::kSwitch, "false", "Show no progress."},
};
// clang-format on

Status CheckFlags(const conf::Values& values, const std::string& workload) {
  const auto known = SplitList(kWorkloads, '|');
  if (std::find(known.begin(), known.end(), workload) == known.end()) {
    return UsageError(fmt::format("unknown workload {}; use {}", Quoted(workload), kWorkloads));
  }
  const std::string name = values.Text("dataset");
  if (values.Given("dataset") && (name.empty() || name.find('/') != std::string::npos)) {
    return UsageError("--dataset needs a name without a slash");
  }
  if (workload == "load" && name.empty()) return UsageError("load needs --dataset NAME");
  if (workload == "idle" && (values.Given("requests") || values.Given("rate"))) {
    return UsageError("idle sends no requests; give it a --duration");
  }
  if (values.Given("max-value-size") &&
      values.Number("max-value-size") < values.Number("value-size")) {
    return UsageError("--max-value-size is below --value-size");
  }
  if (values.Time("duration") < 1ms || values.Time("duration") > 24h * 7) {
    return UsageError("--duration must be between 1ms and 7d");
  }
  if (values.Given("compact-every") && values.Time("compact-every") < 1ms) {
    return UsageError("--compact-every must be at least 1ms");
  }
  return {};
}

Result<CpuSources> ReadCpuSources(const Session& session) {
  CpuSources sources{session.values.Urls("metrics"), {}};
  for (const std::string& word : session.values.List("pids")) {
    const auto pid = conf::ParseNumber(word);
    if (!pid || *pid <= 0) return UsageError("--pids: " + Quoted(word) + " is not a process id");
    sources.pids.push_back(*pid);
  }
  if (sources.metrics.empty() && sources.pids.empty()) sources.metrics = session.options.endpoints;
  return sources;
}

// A cluster that is filled refuses everybody's writes, so by default half of its room is left.
Result<std::int64_t> ReadWriteBudget(Session& session) {
  const std::int64_t allowed = session.values.Number("max-written");
  if (session.values.Given("max-written")) return allowed;
  const auto status = session.Ask<etcdserverpb::StatusResponse>(Method::kStatus);
  if (!status.ok() && ExitFor(status.error()) == Exit::kDenied) return allowed;
  HOLDFAST_TRY(status);
  const std::int64_t quota = status->dbsizequota() > 0 ? status->dbsizequota() : kDefaultEtcdQuota;
  return std::clamp<std::int64_t>((quota - status->dbsize()) / 2, 0, allowed);
}

DataSet::Shape ReadShape(const conf::Values& values, std::string root) {
  return {std::move(root), values.Number("keys"), values.Number("value-size"),
          values.Given("max-value-size") ? values.Number("max-value-size") : 0,
          values.Text("distribution") == "skewed"};
}

LoadLimits ReadLoadLimits(const conf::Values& values) {
  LoadLimits limits{values.Number("concurrency")};
  if (values.Given("requests")) limits.requests = values.Number("requests");
  if (values.Given("duration") || !values.Given("requests"))
    limits.duration = values.Time("duration");
  if (values.Given("rate")) limits.rate = values.Number("rate");
  return limits;
}

Result<Workload> PrepareWorkload(Bench& bench, std::string_view name) {
  if (name == "put") return PrepareMixed(bench, 0);
  if (name == "get") return PrepareMixed(bench, 100);
  if (name == "mixed") return PrepareMixed(bench, bench.session.values.Number("read-percent"));
  if (name == "list") return PrepareList(bench);
  if (name == "kubernetes") return PrepareKubernetes(bench);
  return PrepareIdle(bench);
}

class Run {
 public:
  Run(Session& session, CpuSources cpu_sources, std::int64_t write_budget)
      : session_(session),
        values_(session.values),
        cpu_sources_(std::move(cpu_sources)),
        parent_prefix_(values_.Text("prefix") + "holdfast-bench/"),
        name_(values_.Given("dataset") ? values_.Text("dataset") : Hex(SecureRandomId())),
        bench_{session,
               DataSet(ReadShape(values_, parent_prefix_ + name_ + "/")),
               {session.loop, session.options,
                static_cast<std::size_t>(values_.Number("connections"))},
               {session.loop,
                bench_.connections,
                {session.options.timeout, write_budget},
                values_.Switch("quiet")},
               Random(SecureRandomId())} {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      session.loop.OnSignal(number, [this] { OnSignal(); });
    }
  }

  Outcome Perform(const std::string& workload) {
    HOLDFAST_TRY(bench_.connections.LogIn(session_.client));
    if (workload == "clean") return Clean();
    HOLDFAST_TRY(Connect());
    if (workload == "load") return Load();

    const Outcome outcome = Measure(workload);
    bench_.watchers.Close();
    const Status released = bench_.leases.RevokeAll();
    const Status deleted = values_.Given("dataset") ? Status() : DeleteKeys(bench_, bench_.data);
    if (!released.ok()) Complain("leases are left to expire: " + released.error().ToString());
    if (!deleted.ok()) Complain(LeftoverKeysHint() + ": " + deleted.error().ToString());
    return !outcome.ok() || (released.ok() && deleted.ok()) ? outcome : Exit::kFailed;
  }

 private:
  // So that handshakes are not measured, and a wrong address or right is told before any write.
  Status Connect() {
    // The ordinary client gives the better error when an endpoint cannot be reached.
    HOLDFAST_TRY(session_.client.Ask(Method::kRange, GetMessage(bench_.data.shape().root, true)));
    const auto count = static_cast<std::int64_t>(bench_.connections.size());
    return bench_.driver.Complete("connecting", Purpose::kPrepare, {64, count}, [this] {
      return Request{"connect", Method::kRange, GetMessage(bench_.data.shape().root, true)};
    });
  }

  Outcome Load() {
    const Instant start = Now();
    HOLDFAST_ASSIGN(const auto keys, PreloadKeys(bench_));
    const double seconds = (Now() - start) / 1.0s;
    return session_.Say(fmt::format("loaded {} keys in {:.2f} s", keys, seconds),
                        fmt::format(R"({{"loaded":{},"seconds":{:.6f}}})", keys, seconds));
  }

  Outcome Clean() {
    HOLDFAST_TRY(values_.Given("dataset") ? DeleteKeys(bench_, bench_.data)
                                          : DeleteAllSets(bench_, parent_prefix_));
    return session_.Say("OK", "{}");
  }

  Outcome Measure(std::string_view name) {
    // A source that was asked for must work. The endpoints are only worth a try.
    if (values_.Given("metrics") || values_.Given("pids")) HOLDFAST_TRY(ReadCpu());
    HOLDFAST_ASSIGN(const Workload workload, PrepareWorkload(bench_, name));
    LoadLimits limits = ReadLoadLimits(values_);
    if (name == "idle") limits.in_flight = 0;

    const auto server_before = ReadCpu();
    const double own_before = OwnCpuSeconds();
    std::optional<Compactor> compactor;
    if (values_.Given("compact-every")) {
      compactor.emplace(bench_, values_.Time("compact-every"));
    }
    bench_.driver.Run(fmt::format("measuring {}", name), Purpose::kMeasure, limits, workload.next);
    compactor.reset();
    workload.await_events();
    const double own = OwnCpuSeconds() - own_before;
    const Result<double> server = CpuSince(server_before);

    return Print(RenderSummary({name, bench_.driver.stats(), server, own}, session_.format),
                 bench_.driver.stats().error_count == 0 ? Exit::kOk : Exit::kFailed);
  }

  Result<std::vector<double>> ReadCpu() {
    return ReadServerCpu(session_.loop, session_.options, cpu_sources_);
  }

  Result<double> CpuSince(const Result<std::vector<double>>& before) {
    HOLDFAST_TRY(before);
    HOLDFAST_ASSIGN(const auto after, ReadCpu());
    return CpuBetween(*before, after);
  }

  [[nodiscard]] std::string LeftoverKeysHint() const {
    return fmt::format("keys may be left under {}, which `holdfast bench clean` deletes",
                       Quoted(bench_.data.shape().root));
  }

  // The first signal ends the load, and the run still reports and cleans up. The second exits.
  void OnSignal() {
    if (!bench_.driver.interrupted()) return bench_.driver.Interrupt();
    bench_.driver.ClearProgress();
    Complain(LeftoverKeysHint());
    _exit(static_cast<int>(Exit::kFailed));
  }

  Session& session_;
  const conf::Values& values_;
  CpuSources cpu_sources_;
  std::string parent_prefix_;
  std::string name_;
  Bench bench_;
};

Outcome Benchmark(Session& session) {
  HOLDFAST_TRY(CheckFlags(session.values, session.words[0]));
  HOLDFAST_ASSIGN(auto cpu_sources, ReadCpuSources(session));
  RaiseDescriptorLimit();
  std::signal(SIGPIPE, SIG_IGN);  // A closed output must not keep it from cleaning up.
  HOLDFAST_ASSIGN(const auto write_budget, ReadWriteBudget(session));
  return Run(session, std::move(cpu_sources), write_budget).Perform(session.words[0]);
}
}  // namespace
}  // namespace bench

std::vector<Command> BenchCommands() {
  return {{"bench", bench::kWorkloads, 1, 1,
           "Measure a cluster of Holdfast or etcd, on keys of its own.",
           "holdfast bench put --duration 5s\n"
           "holdfast bench mixed --keys 100000 --distribution skewed --rate 5000\n"
           "holdfast bench kubernetes -o json",
           InSession<bench::Benchmark>, bench::kSettings}};
}
}  // namespace holdfast::cli
