#include "cli/server/config.h"

#include <algorithm>
#include <functional>

#include "cli/common/command.h"
#include "cli/common/dial_config.h"
#include "cli/server/enrol_config.h"
#include "cli/server/login_config.h"
#include "cli/server/settings.h"
#include "conf/units.h"
#include "core/base/text.h"
#include "core/peer/peer_urls.h"

namespace holdfast::cli {
namespace {
using Urls = std::vector<Url>;

Urls Concatenated(Urls first, const Urls& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<std::string> UrlTexts(const Urls& urls) {
  std::vector<std::string> texts(urls.size());
  std::transform(urls.begin(), urls.end(), texts.begin(), std::mem_fn(&Url::ToString));
  return texts;
}

std::vector<std::string> HostsOf(const Urls& urls) {
  std::vector<std::string> hosts;
  for (const Url& url : urls) {
    if (!url.unix_socket) hosts.push_back(url.host);
  }
  return hosts;
}

std::size_t Size(const conf::Values& values, std::string_view name) {
  return static_cast<std::size_t>(values.Number(name));
}

Urls ListenUrls(const conf::Values& values, std::string_view flag, bool has_certificate) {
  Urls urls = values.Urls(flag);
  if (!values.Given(flag)) urls[0].tls = has_certificate;
  return urls;
}

bool Joins(const conf::Values& values) {
  return !values.Text("join").empty() || values.Switch("bootstrap");
}

// Replaces 0.0.0.0 and :: in advertised URLs. A member that joins by itself uses its address, as
// such hosts seldom have names that others can resolve.
Urls WithWildcardsResolved(Urls urls, const conf::Values& values, const Host& host) {
  for (Url& url : urls) {
    if (url.unix_socket || (url.host != "0.0.0.0" && url.host != "::")) continue;
    url.host = Joins(values) ? host.address(values.Text("join")) : host.name;
  }
  return urls;
}

// Handing calls between threads costs CPU, so it pays only where cores are to spare. A proxy shares
// its host with the applications that it serves.
std::size_t MemberIoThreads(const Host& host) {
  return host.cores < 4 ? 0 : std::min<std::size_t>(host.cores / 2, 8);
}
std::size_t ProxyIoThreads(const Host& host) { return host.cores < 16 ? 0 : 2; }

void ReadServerConfig(const conf::Values& values, std::size_t default_io_threads,
                      ServerConfig& config) {
  const auto level = static_cast<LogLevel>(values.ChoiceIndex("log-level"));
  config.log.level = values.Switch("debug") ? LogLevel::kDebug : std::min(level, LogLevel::kError);
  config.log.json = values.Text("log-format") == "json";
  config.log.outputs = values.List("log-outputs");
  for (std::string& output : config.log.outputs) {
    if (output == "default" || output == "systemd/journal") output = "stderr";
  }
  GatewayOptions& gateway = config.gateway;
  gateway.metrics_urls = values.Urls("listen-metrics-urls");
  gateway.reuse_port = values.Switch("socket-reuse-port");
  gateway.io_threads = values.Given("io-threads") ? Size(values, "io-threads") : default_io_threads;
  gateway.enable_v2 = values.Switch("enable-v2");
  gateway.enable_ui = values.Switch("enable-ui");
  gateway.drain_timeout = values.Time("drain-timeout");
  gateway.max_request_bytes = Size(values, "max-request-bytes");
  gateway.max_concurrent_streams = static_cast<std::uint32_t>(
      std::min<std::int64_t>(values.Number("max-concurrent-streams"), INT32_MAX));
  gateway.max_connections = Size(values, "max-connections");
  gateway.cors = values.List("cors");
  gateway.host_whitelist = values.List("host-whitelist");
  gateway.keepalive_interval = values.Time("grpc-keepalive-interval");
  gateway.keepalive_timeout = values.Time("grpc-keepalive-timeout");
  gateway.keepalive_min_time = values.Time("grpc-keepalive-min-time");
  config.warnings = values.notes();
  // A write has to fit in one frame between members, with the entries that are sent beside it.
  constexpr std::size_t kLargestRequest = 128 << 20;
  if (gateway.max_request_bytes > kLargestRequest) {
    gateway.max_request_bytes = kLargestRequest;
    config.warnings.emplace_back("--max-request-bytes is lowered to 128MiB, the most that works");
  }
}

Status ReadSocketAccess(const conf::Values& values, GatewayOptions& gateway) {
  gateway.socket_owner = values.Text("socket-owner");
  const std::string mode = values.Text("socket-mode");
  if (mode.empty()) return {};
  const std::string digits = mode.size() == 4 && mode[0] == '0' ? mode.substr(1) : mode;
  if (digits.size() != 3 || digits.find_first_not_of("01234567") != std::string::npos)
    return UsageError("--socket-mode: " + Quoted(mode) + " is not an octal mode such as 0660");
  gateway.socket_mode = static_cast<std::uint32_t>(std::stoul(digits, nullptr, 8));
  return {};
}

// Whoever can connect has the token's rights, so that must be a choice, and end at this host.
Status CheckDefaultToken(const conf::Values& values, const GatewayOptions& gateway) {
  if (values.Text("default-token").empty() && values.Text("default-token-file").empty()) return {};
  for (const Url& url : gateway.listen_urls) {
    if (url.unix_socket && !gateway.socket_mode) {
      return UsageError(
          "a default token on a Unix socket needs --socket-mode, to say who may use it");
    }
    if (!IsLocal(url)) {
      return UsageError("a default token is only for loopback and Unix sockets, not for " +
                        url.Address());
    }
  }
  return {};
}

// As in etcd, 0 is the default and 100 ms the least.
Duration ProgressInterval(const conf::Values& values) {
  const Duration given = values.Time("watch-progress-notify-interval");
  return given == Duration{} ? ServerOptions().watch_progress_interval
                             : std::max<Duration>(given, 100ms);
}

// The member itself checks that these settings fit the cluster, as only its first start uses them.
Status ReadInitialCluster(const conf::Values& values, const Host& host, MemberConfig& config) {
  MemberOptions& member = config.runtime.member;
  auto founders = ParseInitialCluster(values.List("initial-cluster"));
  if (!founders.ok()) return UsageError(founders.error().message);
  member.initial_cluster = std::move(founders).value();
  member.initial_cluster_token = values.Text("initial-cluster-token");
  member.existing_cluster = values.Text("initial-cluster-state") == "existing";
  member.peer_urls = UrlTexts(values.Urls("initial-advertise-peer-urls"));
  for (const Founder& founder : member.initial_cluster) {
    if (member.peer_urls.empty() && founder.name == member.name)
      member.peer_urls = founder.peer_urls;
  }
  if (member.peer_urls.empty()) {
    member.peer_urls =
        UrlTexts(WithWildcardsResolved(config.runtime.listen_peer_urls, values, host));
  }
  return {};
}

SrvDomain ReadSrvDomain(const conf::Values& values) {
  return {values.Text("discovery-srv"), values.Text("discovery-srv-name")};
}

Status ReadDiscovery(const conf::Values& values, MemberConfig& config) {
  config.discovery = ReadSrvDomain(values);
  if (config.discovery.domain.empty()) return {};
  if (Joins(values) || values.Given("initial-cluster")) {
    return UsageError(
        "--discovery-srv takes the place of --initial-cluster, --join and --bootstrap");
  }
  // Whoever can forge a DNS answer could otherwise name a host with any public certificate.
  if (config.peer_tls && config.peer_tls->options.trusted_ca_file.empty() &&
      !config.peer_tls->options.skip_verify) {
    return UsageError("--discovery-srv with TLS between members needs --peer-trusted-ca-file");
  }
  return {};
}

// As in etcd, a forged DNS answer must not lead to plain text or to any public certificate.
Status DiscoverEndpoints(const conf::Values& values, const Host& host, DialConfig& config) {
  const SrvDomain where = ReadSrvDomain(values);
  if (where.domain.empty()) return {};
  if (!config.endpoints.empty())
    return UsageError("--discovery-srv takes the place of --endpoints");
  const bool insecure = values.Switch("insecure-discovery");
  if (!insecure && (!config.tls || config.tls->trusted_ca_file.empty())) {
    return UsageError("--discovery-srv needs --cacert or --tls, or else --insecure-discovery");
  }
  HOLDFAST_ASSIGN(config.endpoints, DiscoverUrls(host.dns, "etcd-client", where));
  if (!insecure) std::erase_if(config.endpoints, [](const Url& url) { return !url.tls; });
  if (config.endpoints.empty()) {
    return UsageError(
        "--discovery-srv found only plain-text endpoints, which need --insecure-discovery");
  }
  if (!config.tls && std::ranges::any_of(config.endpoints, &Url::tls)) config.tls.emplace();
  return {};
}

Status ReadTiming(const conf::Values& values, MemberOptions& member) {
  member.zone = values.Text("zone");
  member.leader_priority = static_cast<std::int32_t>(values.Number("leader-priority"));
  TimingOptions& timing = member.timing;
  timing.heartbeat_floor = values.Number("heartbeat-interval") * 1ms;
  timing.election_floor = values.Number("election-timeout") * 1ms;
  timing.fixed = values.Switch("fixed-timeouts");
  const bool both = values.Given("heartbeat-interval") && values.Given("election-timeout");
  if (timing.fixed && !both) {
    return UsageError("--fixed-timeouts needs --heartbeat-interval and --election-timeout");
  }
  if (both && timing.election_floor < 5 * timing.heartbeat_floor) {
    return UsageError("--election-timeout must be at least five times --heartbeat-interval");
  }
  member.disk_stall_limit = values.Time("disk-stall-limit");
  if (member.disk_stall_limit < 1s) return UsageError("--disk-stall-limit must be at least 1s");
  return {};
}

Status ReadCompaction(const conf::Values& values, ServerOptions& server) {
  std::string retention = values.Text("auto-compaction-retention");
  if (retention.empty()) return {};
  const auto number = conf::ParseNumber(retention);
  if (values.Text("auto-compaction-mode") == "revision") {
    if (!number || *number < 0) {
      return UsageError("--auto-compaction-retention: " + Quoted(retention) +
                        " is not a number of revisions");
    }
    server.auto_compaction_mode = CompactionMode::kRevision;
    server.auto_compaction_revisions = *number;
    return {};
  }
  const auto period = conf::ParseDuration(number ? retention + "h" : retention);
  if (!period) {
    return UsageError("--auto-compaction-retention: " + Quoted(retention) +
                      " is neither a number of hours nor a duration such as 30m");
  }
  server.auto_compaction_period = *period;
  return {};
}

Status ReadStorage(const conf::Values& values, MemberConfig& config) {
  ServerOptions& server = config.server;
  if (const std::int64_t quota = values.Number("quota-backend-bytes"); quota != 0) {
    server.quota_bytes = quota;
  }
  server.compact_when_full = values.Switch("compact-when-full");
  server.max_request_bytes = config.gateway.max_request_bytes;
  server.max_txn_ops = Size(values, "max-txn-ops");
  server.watch_progress_interval = ProgressInterval(values);
  server.slow_request = values.Time("warning-unary-request-duration");
  server.bcrypt_cost = static_cast<int>(values.Number("bcrypt-cost"));
  HOLDFAST_TRY(ReadLoginConfig(values, server, config.warnings));
  config.runtime.member.snapshot_bytes = Size(values, "snapshot-log-bytes");
  config.runtime.member.snapshot_entries = Size(values, "snapshot-count");
  config.runtime.member.scrub_interval = values.Time("scrub-interval");
  config.runtime.backup_dir = values.Text("backup-dir");
  config.runtime.backup_interval = values.Time("backup-interval");
  config.runtime.backup_keep = Size(values, "backup-keep");
  if (config.runtime.backup_interval < 1s)
    return UsageError("--backup-interval must be at least 1s");
  if (config.runtime.backup_dir.empty() &&
      (values.Given("backup-interval") || values.Given("backup-keep"))) {
    return UsageError("backups need --backup-dir");
  }
  return ReadCompaction(values, server);
}

// While a running cluster moves to TLS, a member that still listens in plain text needs the
// settings to dial those that have moved. The initial cluster must have been read.
Status MatchPeerTls(const Host& host, MemberConfig& config) {
  const Urls& listened = config.runtime.listen_peer_urls;
  const auto has_tls = [](const Founder& founder) { return ParseUrl(founder.peer_urls[0])->tls; };
  if (!config.peer_tls || std::ranges::any_of(listened, &Url::tls) ||
      !(host.has_data(config.runtime.data_dir) ||
        std::ranges::any_of(config.runtime.member.initial_cluster, has_tls))) {
    Urls advertised;
    for (const std::string& url : config.runtime.member.peer_urls)
      advertised.push_back(ParseUrl(url).value());
    return MatchTlsToUrls(config.peer_tls, listened, advertised, "listen-peer-urls", "peer-");
  }
  config.warnings.emplace_back(
      "the peer TLS settings serve only to dial other members: no URL of --listen-peer-urls is "
      "https://, so whoever reaches the peer port is trusted");
  return {};
}

// The peer URLs and their TLS must have been read.
Status ReadMembership(const conf::Values& values, MemberConfig& config) {
  MemberOptions& member = config.runtime.member;
  const bool joins = Joins(values);
  if (joins && values.Given("initial-cluster")) {
    return UsageError("--join and --bootstrap take the place of --initial-cluster");
  }
  member.join = values.Text("join");
  member.bootstrap = values.Switch("bootstrap");
  member.join_token = values.Text("join-token");
  member.voters =
      values.Given("voters") ? Size(values, "voters") : (joins ? kVotersWhenJoining : 0);
  member.dead_member_timeout = values.Given("dead-member-timeout") || !joins
                                   ? values.Time("dead-member-timeout")
                                   : kDeadMemberTimeoutWhenJoining;
  if (values.Given("max-feature-level")) {
    member.max_feature_level = static_cast<std::uint32_t>(
        std::min<std::int64_t>(values.Number("max-feature-level"), kFeatureLevel));
  }
  member.force_new_cluster = values.Switch("force-new-cluster");

  config.verifies_peers = DemandsCertificates(config.peer_tls, config.runtime.listen_peer_urls);
  // A CA may sign for any number of applications, so it alone does not say who is a member.
  member.peer_certificates_admit =
      config.verifies_peers && !(config.peer_tls->options.allowed_names.empty() &&
                                 config.peer_tls->options.allowed_hosts.empty());
  if (config.client_tls && config.client_tls->options.client_cert_auth && !config.verifies_peers) {
    config.warnings.emplace_back(
        "clients need a certificate but peers do not: whoever reaches the peer port is trusted");
  }
  return {};
}
}  // namespace

Result<MemberConfig> ReadMemberConfig(const conf::Values& values, const Host& host) {
  MemberConfig config;
  ReadServerConfig(values, MemberIoThreads(host), config);
  MemberOptions& member = config.runtime.member;
  member.name = Joins(values) && !values.Given("name") ? host.name : values.Text("name");
  if (member.name.empty()) member.name = MemberOptions().name;
  std::string& data_dir = config.runtime.data_dir;
  data_dir = values.Text("data-dir");
  if (data_dir.empty()) data_dir = member.name + ".etcd";
  config.runtime.wal_dir = values.Text("wal-dir");

  const std::string stem = TlsStem(values, data_dir, member.name);
  config.client_tls = ReadClientPortTls(values, data_dir, stem);
  config.peer_tls = ReadPeerPortTls(values, data_dir, stem);
  const Urls clients = ListenUrls(values, "listen-client-urls", config.client_tls.has_value());
  config.gateway.listen_urls = Concatenated(clients, values.Urls("listen-client-http-urls"));
  config.runtime.listen_peer_urls =
      ListenUrls(values, "listen-peer-urls", config.peer_tls.has_value());
  if (Joins(values) && !values.Given("listen-peer-urls"))
    config.runtime.listen_peer_urls[0].host = "0.0.0.0";
  const Urls advertised = values.Given("advertise-client-urls")
                              ? values.Urls("advertise-client-urls")
                              : WithWildcardsResolved(clients, values, host);
  member.client_urls = UrlTexts(advertised);
  config.gateway.advertised_hosts = HostsOf(advertised);
  HOLDFAST_TRY(MatchTlsToUrls(config.client_tls,
                              Concatenated(config.gateway.listen_urls, config.gateway.metrics_urls),
                              advertised, "listen-client-urls", ""));
  HOLDFAST_TRY(ReadInitialCluster(values, host, config));
  HOLDFAST_TRY(MatchPeerTls(host, config));
  HOLDFAST_TRY(ReadMembership(values, config));
  HOLDFAST_TRY(ReadDiscovery(values, config));
  HOLDFAST_TRY(CheckFeatureGates(values.List("feature-gates")));
  HOLDFAST_TRY(ReadSocketAccess(values, config.gateway));
  HOLDFAST_TRY(ReadTiming(values, member));
  HOLDFAST_TRY(ReadStorage(values, config));
  HOLDFAST_TRY(ReadEnrolment(values, stem, config));
  return config;
}

Result<ProxyConfig> ReadProxyConfig(const conf::Values& values, const Host& host) {
  ProxyConfig config;
  ReadServerConfig(values, ProxyIoThreads(host), config);
  const std::string name = values.Text("name").empty() ? host.name : values.Text("name");
  const std::string stem = TlsStem(values, values.Text("data-dir"), name);
  DialConfig dial_config = ReadDialConfig(values, "endpoints", "", stem);
  HOLDFAST_TRY(DiscoverEndpoints(values, host, dial_config));
  if (dial_config.endpoints.empty()) {
    return UsageError("a proxy needs --endpoints: the address of at least one member");
  }
  if (dial_config.tls) config.upstream_tls = TlsConfig{*dial_config.tls, {}, {}};
  config.client_tls = ReadClientPortTls(values, values.Text("data-dir"), stem);
  const Urls& listened = config.gateway.listen_urls =
      values.Urls("listen-addr", config.client_tls.has_value());
  const Urls all = Concatenated(listened, config.gateway.metrics_urls);
  // Plain text on this host with TLS to the cluster is a common wish, and --tls covers both sides.
  if (!std::ranges::any_of(all, &Url::tls) && !stem.empty() && !values.Switch("client-cert-auth")) {
    config.client_tls.reset();
  }
  const Urls advertised =
      values.Urls("advertise-client-urls", std::ranges::any_of(listened, &Url::tls));
  HOLDFAST_TRY(MatchTlsToUrls(config.client_tls, all, advertised, "listen-addr", ""));
  for (const Url& endpoint : dial_config.endpoints) {
    const auto same = [&](const Url& url) { return url.Address() == endpoint.Address(); };
    if (std::any_of(listened.begin(), listened.end(), same)) {
      return UsageError(endpoint.Address() +
                        " is both an endpoint and the proxy's own "
                        "--listen-addr");
    }
  }

  ProxyOptions& proxy = config.proxy;
  proxy.endpoints = std::move(dial_config.endpoints);
  proxy.name = name;
  proxy.zone = values.Text("zone");
  proxy.advertise_urls = UrlTexts(advertised);
  config.gateway.advertised_hosts = HostsOf(advertised);
  const bool shows_certificate =
      config.upstream_tls && !config.upstream_tls->options.cert_file.empty();
  proxy.guard_listener = shows_certificate && !DemandsCertificates(config.client_tls, listened) &&
                         !values.Switch("allow-open-listener");
  proxy.cache_prefixes = values.List("cache-prefix");
  for (const std::string& rule : values.List("max-stale-prefix")) {
    const std::size_t equals = rule.rfind('=');
    const auto time = conf::ParseDuration(rule.substr(equals + 1));
    if (equals == std::string::npos || !time) {
      return UsageError("--max-stale-prefix takes PREFIX=TIME, such as config/=2s, not " +
                        Quoted(rule));
    }
    if (!proxy.default_max_stale.emplace(rule.substr(0, equals), *time).second) {
      return UsageError("--max-stale-prefix gives " + Quoted(rule.substr(0, equals)) + " twice");
    }
  }
  proxy.cache_bytes = Size(values, "cache-bytes");
  proxy.watch_progress_interval = ProgressInterval(values);
  proxy.slow_request = values.Time("warning-unary-request-duration");
  config.data_dir = values.Text("data-dir");
  HOLDFAST_TRY(ReadSocketAccess(values, config.gateway));
  HOLDFAST_TRY(CheckDefaultToken(values, config.gateway));
  HOLDFAST_TRY(ReadEnrolment(values, stem, config));
  // Like a port on loopback, it is for every user of the host.
  if (!config.gateway.socket_mode) config.gateway.socket_mode = 0666;
  return config;
}
}  // namespace holdfast::cli
