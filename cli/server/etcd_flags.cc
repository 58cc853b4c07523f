// The flags of etcd that set nothing here. One that only tunes etcd's own machinery, or that lowers
// a guard, is ignored. One that guards data or access is never ignored: either that guard is always
// on, or the flag is refused.
#include <algorithm>
#include <array>

#include "cli/common/command.h"
#include "cli/server/settings.h"
#include "conf/units.h"
#include "core/base/logger.h"

namespace holdfast::cli {
namespace {
using namespace conf;
using enum Kind;

constexpr Setting Ignored(std::string_view name, Kind kind, std::string_view why,
                          std::string_view aliases = {}) {
  return {name, kind, "", why, "", aliases, 0, 0, Support::kIgnored};
}

// An ignored flag that older releases of etcd have under the prefix "experimental-".
Setting Graduated(std::string_view name, Kind kind, std::string_view why) {
  return Ignored(name, kind, why, Interned("experimental-" + std::string(name)));
}

constexpr Setting AlwaysOn(Setting setting) {
  setting.support = Support::kAlwaysOn;
  return setting;
}

// `harmless` is the one value that asks for nothing.
constexpr Setting Refused(std::string_view name, Kind kind, std::string_view harmless,
                          std::string_view why, std::string_view aliases = {}) {
  return {name, kind, harmless, why, "", aliases, 0, 0, Support::kRefused};
}

constexpr std::string_view kNoBolt = "there is no bbolt database, and nothing to defragment";
constexpr std::string_view kSelfTrimming = "the log and the snapshots trim themselves";
constexpr std::string_view kSliced = "compaction paces itself";
constexpr std::string_view kLeases = "leases always keep their remaining time";
constexpr std::string_view kMeasured = "timeouts follow the measured links";
constexpr std::string_view kNoTracing = "there is no tracing";
constexpr std::string_view kNoDiscovery = "use --initial-cluster, --discovery-srv or --join";
constexpr std::string_view kUnusedDiscovery = "it is for a discovery service, which is refused";
constexpr std::string_view kOneStore = "--enable-v2 serves v3's keys, and there is no v2 store";
constexpr std::string_view kNoV2Proxy = "it tunes etcd's v2 proxy; run `holdfast proxy`";
constexpr std::string_view kNoSlowLog =
    "slow requests are logged by --warning-unary-request-duration";
constexpr std::string_view kAlwaysCompared =
    "a member checks its files when it starts, and members compare their states all the time";
constexpr std::string_view kOwnUpstream = "the proxy watches its upstream and follows the members";
constexpr std::string_view kNoRotation =
    "logs are not rotated; use journald, or logrotate with copytruncate";

// clang-format off
const auto kServer = std::to_array<Setting>({
  AlwaysOn(Ignored("pre-vote", kSwitch, "every election begins with a pre-vote")),
  AlwaysOn(Ignored("strict-reconfig-check", kSwitch,
                   "changes that would lose the quorum are always refused")),
  AlwaysOn(Ignored("experimental-enable-lease-checkpoint", kSwitch, kLeases)),
  AlwaysOn(Ignored("experimental-enable-lease-checkpoint-persist", kSwitch, kLeases)),
  AlwaysOn(Ignored("experimental-initial-corrupt-check", kSwitch, kAlwaysCompared)),
  AlwaysOn(Ignored("experimental-compact-hash-check-enabled", kSwitch, kAlwaysCompared)),
  AlwaysOn(Graduated("compact-hash-check-time", kText, kAlwaysCompared)),
  AlwaysOn(Graduated("corrupt-check-time", kText, kAlwaysCompared)),
  AlwaysOn(Ignored("feature-gates", kList,
                   "the gates for corruption checks and lease checkpoints are on, and those for bbolt "
                   "mean nothing; turning on any other is refused")),
  Ignored("max-snapshots", kText, kSelfTrimming),
  Ignored("max-wals", kText, kSelfTrimming),
  Ignored("snapshot-catchup-entries", kText, kSelfTrimming, "experimental-snapshot-catchup-entries "
          "experimental-snapshot-catch-up-entries"),
  Graduated("backend-bbolt-freelist-type", kText, kNoBolt),
  Ignored("backend-batch-interval", kText, kNoBolt),
  Ignored("backend-batch-limit", kText, kNoBolt),
  Graduated("bootstrap-defrag-threshold-megabytes", kText, kNoBolt),
  Ignored("experimental-stop-grpc-service-on-defrag", kSwitch, kNoBolt),
  Ignored("experimental-txn-mode-write-with-shared-buffer", kSwitch, kNoBolt),
  Graduated("compaction-batch-limit", kText, kSliced),
  Graduated("compaction-sleep-interval", kText, kSliced),
  Ignored("initial-election-tick-advance", kSwitch, kMeasured),
  Ignored("raft-read-timeout", kText, kMeasured),
  Ignored("raft-write-timeout", kText, kMeasured),
  Graduated("max-learners", kText, "the limit on learners is fixed"),
  Ignored("unsafe-no-fsync", kSwitch, "every write is synced"),
  Graduated("downgrade-check-time", kText, "there are no downgrade jobs"),
  Ignored("socket-reuse-address", kSwitch, "addresses are always reusable"),
  Ignored("client-cert-file", kText, "a member never dials its own client port"),
  Ignored("client-key-file", kText, "a member never dials its own client port"),
  Ignored("metrics", kText, "there is one level of detail"),
  Ignored("logger", kText, "there is one logger; see --log-format"),
  Ignored("log-package-levels", kText, "there is one logger; see --log-level"),
  Ignored("log-rotation-config-json", kText, kNoRotation),
  Graduated("warning-apply-duration", kText, kNoSlowLog),
  Graduated("enable-distributed-tracing", kSwitch, kNoTracing),
  Graduated("distributed-tracing-address", kText, kNoTracing),
  Graduated("distributed-tracing-service-name", kText, kNoTracing),
  Graduated("distributed-tracing-instance-id", kText, kNoTracing),
  Graduated("distributed-tracing-sampling-rate", kText, kNoTracing),
  Ignored("discovery-fallback", kText, kUnusedDiscovery),
  Ignored("discovery-proxy", kText, kUnusedDiscovery),
  Ignored("discovery-dial-timeout", kText, kUnusedDiscovery),
  Ignored("discovery-request-timeout", kText, kUnusedDiscovery),
  Ignored("discovery-keepalive-time", kText, kUnusedDiscovery),
  Ignored("discovery-keepalive-timeout", kText, kUnusedDiscovery),
  Ignored("discovery-insecure-transport", kSwitch, kUnusedDiscovery),
  Ignored("discovery-insecure-skip-tls-verify", kSwitch, kUnusedDiscovery),
  Ignored("discovery-cert", kText, kUnusedDiscovery),
  Ignored("discovery-key", kText, kUnusedDiscovery),
  Ignored("discovery-cacert", kText, kUnusedDiscovery),
  Ignored("discovery-user", kSecret, kUnusedDiscovery),
  Ignored("discovery-password", kSecret, kUnusedDiscovery),
  Ignored("v2-deprecation", kText, kOneStore),
  Ignored("proxy-failure-wait", kText, kNoV2Proxy),
  Ignored("proxy-refresh-interval", kText, kNoV2Proxy),
  Ignored("proxy-dial-timeout", kText, kNoV2Proxy),
  Ignored("proxy-write-timeout", kText, kNoV2Proxy),
  Ignored("proxy-read-timeout", kText, kNoV2Proxy),
  Refused("discovery", kText, "", kNoDiscovery),
  Refused("discovery-token", kSecret, "", kNoDiscovery),
  Refused("discovery-endpoints", kList, "", kNoDiscovery),
  Refused("experimental-enable-v2v3", kText, "", kOneStore),
  Refused("peer-skip-client-san-verification", kSwitch, "true",
          "a peer's certificate is never compared with the address that it dials from; limit peers "
          "with --peer-cert-allowed-cn or --peer-cert-allowed-hostname",
          "experimental-peer-skip-client-san-verification"),
  Refused("proxy", kText, "off", "run `holdfast proxy`"),
  Refused("enable-grpc-gateway", kSwitch, "true", "JSON is always served, under the same access rules"),
  Refused("enable-log-rotation", kSwitch, "false", kNoRotation),
});

constexpr auto kEtcdProxy = std::to_array<Setting>({
  Ignored("dial-keepalive-time", kText, kOwnUpstream),
  Ignored("dial-keepalive-timeout", kText, kOwnUpstream),
  Ignored("permit-without-stream", kSwitch, kOwnUpstream),
  Ignored("endpoints-auto-sync-interval", kText, kOwnUpstream),
  Ignored("max-recv-bytes", kText, "answers of any size are passed on"),
  AlwaysOn(Ignored("experimental-serializable-ordering", kSwitch, "reads never go back, even in front of etcd")),
  Ignored("experimental-enable-grpc-logging", kSwitch, "requests are not logged one by one"),
  Ignored("resolver-ttl", kText, "members list their proxies by themselves"),
  Refused("resolver-prefix", kText, "", "proxies do not register under a key; see `holdfast status`"),
  Refused("namespace", kText, "", "make a tenant with `holdfast tenant add --jail`"),
  Refused("experimental-leasing-prefix", kText, "", "linearizable reads always ask the cluster"),
});

constexpr auto kCommon = std::to_array<Setting>({
  Ignored("enable-pprof", kSwitch, "pprof is for Go; use perf"),
});
// clang-format on
}  // namespace

Status CheckFeatureGates(const std::vector<std::string>& gates) {
  constexpr auto kMet = std::to_array<std::string_view>(
      {"InitialCorruptCheck", "CompactHashCheck", "LeaseCheckpoint", "LeaseCheckpointPersist",
       "StopGRPCServiceOnDefrag", "TxnModeWriteWithSharedBuffer"});
  for (const std::string& gate : gates) {
    const auto parts = SplitList(gate, '=');
    const std::optional<bool> on = parts.size() == 2 ? ParseSwitch(parts[1]) : std::nullopt;
    if (!on)
      return UsageError("--feature-gates: " + Quoted(gate) + " is not NAME=true or NAME=false");
    if (*on && std::ranges::find(kMet, parts[0]) == kMet.end()) {
      return UsageError("--feature-gates: " + Quoted(parts[0]) + " is not supported");
    }
  }
  return {};
}

conf::Group EtcdServerGroup() { return {"Other flags of etcd", kServer}; }
conf::Group EtcdProxyGroup() { return {"Other flags of etcd's grpc-proxy", kEtcdProxy}; }
conf::Group EtcdCommonGroup() { return {"Other flags of both", kCommon}; }
}  // namespace holdfast::cli
