// The flags of etcd that we do not honour. One that only tunes etcd's own machinery is ignored. One
// whose absence would leave an operator less protected, or with another cluster than they asked
// for, is refused.
#include <array>

#include "cli/server/settings.h"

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
constexpr std::string_view kNoDiscovery =
    "give addresses or, to a member, --join with a DNS or SRV name";
constexpr std::string_view kUnusedDiscovery = "discovery is not in use";
constexpr std::string_view kOneStore = "--enable-v2 serves v3's keys, and there is no v2 store";
constexpr std::string_view kNoV2Proxy = "it tunes etcd's v2 proxy; run `holdfast proxy`";
constexpr std::string_view kNoSlowLog = "slow requests are not logged one by one";
constexpr std::string_view kAlwaysCompared = "members compare their states all the time";
constexpr std::string_view kKeepalive =
    "clients may ping at any rate, and TCP keep-alives find dead ones";
constexpr std::string_view kOwnUpstream = "the proxy watches its upstream and follows the members";
constexpr std::string_view kNoRotation =
    "logs are not rotated; use journald, or logrotate with copytruncate";

// clang-format off
const auto kServer = std::to_array<Setting>({
  Ignored("wal-dir", kText, "the log is kept in the data directory"),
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
  Ignored("experimental-enable-lease-checkpoint", kSwitch, kLeases),
  Ignored("experimental-enable-lease-checkpoint-persist", kSwitch, kLeases),
  Ignored("initial-election-tick-advance", kSwitch, kMeasured),
  Ignored("raft-read-timeout", kText, kMeasured),
  Ignored("raft-write-timeout", kText, kMeasured),
  Ignored("pre-vote", kSwitch, "pre-vote is always on"),
  Ignored("strict-reconfig-check", kSwitch, "changes that would lose the quorum are always refused"),
  Graduated("max-learners", kText, "the limit on learners is fixed"),
  Ignored("unsafe-no-fsync", kSwitch, "every write is synced"),
  Ignored("experimental-initial-corrupt-check", kSwitch, kAlwaysCompared),
  Graduated("compact-hash-check-time", kText, kAlwaysCompared),
  Graduated("corrupt-check-time", kText, kAlwaysCompared),
  Ignored("experimental-compact-hash-check-enabled", kSwitch, kAlwaysCompared),
  Ignored("feature-gates", kList, "there are no gates; corruption checks are always on"),
  Graduated("downgrade-check-time", kText, "there are no downgrade jobs"),
  Ignored("socket-reuse-address", kSwitch, "addresses are always reusable"),
  Ignored("auth-token", kText, "tokens have one form, and work on every member"),
  Ignored("client-cert-file", kText, "a member never dials its own client port"),
  Ignored("client-key-file", kText, "a member never dials its own client port"),
  Graduated("peer-skip-client-san-verification", kSwitch,
          "a peer's certificate is never compared with the address that it dials from"),
  Ignored("metrics", kText, "there is one level of detail"),
  Ignored("logger", kText, "there is one logger; see --log-format"),
  Ignored("log-package-levels", kText, "there is one logger; see --log-level"),
  Ignored("log-rotation-config-json", kText, kNoRotation),
  Graduated("warning-apply-duration", kText, kNoSlowLog),
  Graduated("warning-unary-request-duration", kText, kNoSlowLog),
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
  Refused("proxy", kText, "off", "run `holdfast proxy`"),
  Refused("enable-grpc-gateway", kSwitch, "true", "JSON is always served, under the same access rules"),
  Refused("enable-log-rotation", kSwitch, "false", kNoRotation),
});

constexpr auto kEtcdProxy = std::to_array<Setting>({
  Ignored("dial-keepalive-time", kText, kOwnUpstream),
  Ignored("dial-keepalive-timeout", kText, kOwnUpstream),
  Ignored("permit-without-stream", kSwitch, kOwnUpstream),
  Ignored("endpoints-auto-sync-interval", kText, kOwnUpstream),
  Ignored("insecure-discovery", kSwitch, kUnusedDiscovery),
  Ignored("max-recv-bytes", kText, "answers of any size are passed on"),
  Ignored("experimental-serializable-ordering", kSwitch, "reads never go back"),
  Ignored("experimental-enable-grpc-logging", kSwitch, "requests are not logged one by one"),
  Ignored("resolver-ttl", kText, "members list their proxies by themselves"),
  Refused("resolver-prefix", kText, "", "proxies do not register under a key; see `holdfast status`"),
  Refused("namespace", kText, "", "make a tenant with `holdfast tenant add --jail`"),
  Refused("experimental-leasing-prefix", kText, "", "linearizable reads always ask the cluster"),
});

constexpr auto kCommon = std::to_array<Setting>({
  Ignored("grpc-keepalive-min-time", kText, kKeepalive),
  Ignored("grpc-keepalive-interval", kText, kKeepalive),
  Ignored("grpc-keepalive-timeout", kText, kKeepalive),
  Ignored("enable-pprof", kSwitch, "pprof is for Go; use perf"),
  Ignored("discovery-srv-name", kText, kUnusedDiscovery),
  Refused("discovery-srv", kText, "", kNoDiscovery),
});
// clang-format on
}  // namespace

conf::Group EtcdServerGroup() { return {"Other flags of etcd", kServer}; }
conf::Group EtcdProxyGroup() { return {"Other flags of etcd's grpc-proxy", kEtcdProxy}; }
conf::Group EtcdCommonGroup() { return {"Other flags of both", kCommon}; }
}  // namespace holdfast::cli
