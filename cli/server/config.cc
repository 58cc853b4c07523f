#include "cli/server/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "cli/common/command.h"
#include "cli/common/dial_config.h"
#include "cli/server/settings.h"
#include "conf/units.h"

namespace holdfast::cli {
namespace {
using Urls = std::vector<Url>;

Urls Joined(Urls first, const Urls& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<std::string> Written(const Urls& urls) {
  std::vector<std::string> texts(urls.size());
  std::transform(urls.begin(), urls.end(), texts.begin(), std::mem_fn(&Url::ToString));
  return texts;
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

// Hosts that come and go seldom have names that others can resolve.
Urls Reachable(Urls urls, const conf::Values& values, const Host& host) {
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

void PlanServing(const conf::Values& values, std::size_t usual_io_threads, ServerPlan& plan) {
  const auto level = static_cast<LogLevel>(values.ChoiceIndex("log-level"));
  plan.log.level = values.Switch("debug") ? LogLevel::kDebug : std::min(level, LogLevel::kError);
  plan.log.json = values.Text("log-format") == "json";
  plan.log.outputs = values.List("log-outputs");
  for (std::string& output : plan.log.outputs) {
    if (output == "default" || output == "systemd/journal") output = "stderr";
  }
  GatewayOptions& gateway = plan.gateway;
  gateway.metrics_urls = values.Urls("listen-metrics-urls");
  gateway.reuse_port = values.Switch("socket-reuse-port");
  gateway.io_threads = values.Given("io-threads") ? Size(values, "io-threads") : usual_io_threads;
  gateway.enable_v2 = values.Switch("enable-v2");
  gateway.enable_ui = values.Switch("enable-ui");
  gateway.drain_timeout = values.Time("drain-timeout");
  gateway.max_request_bytes = Size(values, "max-request-bytes");
  gateway.max_concurrent_streams = static_cast<std::uint32_t>(
      std::min<std::int64_t>(values.Number("max-concurrent-streams"), INT32_MAX));
  gateway.max_connections = Size(values, "max-connections");
  gateway.cors = values.List("cors");
  gateway.host_whitelist = values.List("host-whitelist");
  plan.warnings = values.notes();
  // A write has to fit in one frame between members, with the entries that are sent beside it.
  constexpr std::size_t kLargestRequest = 128 << 20;
  if (gateway.max_request_bytes > kLargestRequest) {
    gateway.max_request_bytes = kLargestRequest;
    plan.warnings.emplace_back("--max-request-bytes is lowered to 128MiB, the most that works");
  }
}

// As in etcd, 0 is the default and 100 ms the least.
Duration ProgressInterval(const conf::Values& values) {
  const Duration given = values.Time("watch-progress-notify-interval");
  return given == Duration{} ? ServerOptions().watch_progress_interval
                             : std::max<Duration>(given, 100ms);
}

Result<std::vector<Founder>> Founders(const conf::Values& values) {
  std::vector<Founder> founders;
  std::vector<Url> seen;
  for (const std::string& entry : values.List("initial-cluster")) {
    const auto parts = conf::Split(entry, '=');
    if (parts.size() != 2) {
      return UsageError("--initial-cluster: " + Quoted(entry) + " is not of the form NAME=URL");
    }
    const auto url = ParseUrl(parts[1]);
    if (!url.ok()) return UsageError("--initial-cluster: " + url.error().message);
    if (std::count(seen.begin(), seen.end(), *url) > 0) {
      return UsageError("--initial-cluster has " + url->ToString() + " twice");
    }
    seen.push_back(*url);
    auto founder = std::find_if(founders.begin(), founders.end(),
                                [&](const Founder& other) { return other.name == parts[0]; });
    if (founder == founders.end()) founder = founders.insert(founder, {std::string(parts[0]), {}});
    founder->peer_urls.push_back(url->ToString());
  }
  return founders;
}

// Whether these fit the cluster is for the member to say: they matter only on its first start.
Status PlanCluster(const conf::Values& values, const Host& host, MemberPlan& plan) {
  MemberOptions& member = plan.runtime.member;
  auto founders = Founders(values);
  HOLDFAST_TRY(founders);
  member.initial_cluster = std::move(*founders);
  member.initial_cluster_token = values.Text("initial-cluster-token");
  member.existing_cluster = values.Text("initial-cluster-state") == "existing";
  member.peer_urls = Written(values.Urls("initial-advertise-peer-urls"));
  for (const Founder& founder : member.initial_cluster) {
    if (member.peer_urls.empty() && founder.name == member.name)
      member.peer_urls = founder.peer_urls;
  }
  if (member.peer_urls.empty()) {
    member.peer_urls = Written(Reachable(plan.runtime.listen_peer_urls, values, host));
  }
  return {};
}

Status PlanTiming(const conf::Values& values, MemberOptions& member) {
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

Status PlanCompaction(const conf::Values& values, ServerOptions& frontend) {
  std::string retention = values.Text("auto-compaction-retention");
  if (retention.empty()) return {};
  const auto number = conf::ParseNumber(retention);
  if (values.Text("auto-compaction-mode") == "revision") {
    if (!number || *number < 0) {
      return UsageError("--auto-compaction-retention: " + Quoted(retention) +
                        " is not a number of revisions");
    }
    frontend.auto_compaction_mode = CompactionMode::kRevision;
    frontend.auto_compaction_revisions = *number;
    return {};
  }
  const auto period = conf::ParseDuration(number ? retention + "h" : retention);
  if (!period) {
    return UsageError("--auto-compaction-retention: " + Quoted(retention) +
                      " is neither a number of hours nor a duration such as 30m");
  }
  frontend.auto_compaction_period = *period;
  return {};
}

Status PlanStorage(const conf::Values& values, MemberPlan& plan) {
  ServerOptions& frontend = plan.frontend;
  if (const std::int64_t quota = values.Number("quota-backend-bytes"); quota != 0) {
    frontend.quota_bytes = quota;
  }
  frontend.compact_when_full = values.Switch("compact-when-full");
  frontend.max_request_bytes = plan.gateway.max_request_bytes;
  frontend.max_txn_ops = Size(values, "max-txn-ops");
  frontend.watch_progress_interval = ProgressInterval(values);
  frontend.bcrypt_cost = static_cast<int>(values.Number("bcrypt-cost"));
  frontend.token_ttl = values.Number("auth-token-ttl") * 1s;
  plan.runtime.member.snapshot_bytes = Size(values, "snapshot-log-bytes");
  plan.runtime.member.snapshot_entries = Size(values, "snapshot-count");
  plan.runtime.member.scrub_interval = values.Time("scrub-interval");
  plan.runtime.backup_dir = values.Text("backup-dir");
  plan.runtime.backup_interval = values.Time("backup-interval");
  plan.runtime.backup_keep = Size(values, "backup-keep");
  if (plan.runtime.backup_interval < 1s) return UsageError("--backup-interval must be at least 1s");
  if (plan.runtime.backup_dir.empty() &&
      (values.Given("backup-interval") || values.Given("backup-keep"))) {
    return UsageError("backups need --backup-dir");
  }
  return PlanCompaction(values, frontend);
}

// For after the peer port is planned.
Status PlanMembership(const conf::Values& values, MemberPlan& plan) {
  MemberOptions& member = plan.runtime.member;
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
  plan.runtime.force_new_cluster = values.Switch("force-new-cluster");

  plan.verifies_peers = DemandsCertificates(plan.peer_tls, plan.runtime.listen_peer_urls);
  // A CA may sign for any number of applications, so it alone does not say who is a member.
  member.peer_certificates_admit =
      plan.verifies_peers && !(plan.peer_tls->options.allowed_names.empty() &&
                               plan.peer_tls->options.allowed_hosts.empty());
  if (plan.client_tls && plan.client_tls->options.client_cert_auth && !plan.verifies_peers) {
    plan.warnings.emplace_back(
        "clients need a certificate but peers do not: whoever reaches the peer port is trusted");
  }
  return {};
}
}  // namespace

Result<MemberPlan> PlanMember(const conf::Values& values, const Host& host) {
  MemberPlan plan;
  PlanServing(values, MemberIoThreads(host), plan);
  MemberOptions& member = plan.runtime.member;
  member.name = Joins(values) && !values.Given("name") ? host.name : values.Text("name");
  if (member.name.empty()) member.name = MemberOptions().name;
  std::string& data_dir = plan.runtime.data_dir;
  data_dir = values.Text("data-dir");
  if (data_dir.empty()) data_dir = member.name + ".etcd";

  plan.client_tls = PlanClientPortTls(values, data_dir);
  plan.peer_tls = PlanPeerTls(values, data_dir);
  const Urls clients = ListenUrls(values, "listen-client-urls", plan.client_tls.has_value());
  plan.gateway.listen_urls = Joined(clients, values.Urls("listen-client-http-urls"));
  plan.runtime.listen_peer_urls = ListenUrls(values, "listen-peer-urls", plan.peer_tls.has_value());
  if (Joins(values) && !values.Given("listen-peer-urls"))
    plan.runtime.listen_peer_urls[0].host = "0.0.0.0";
  const Urls advertised = values.Given("advertise-client-urls")
                              ? values.Urls("advertise-client-urls")
                              : Reachable(clients, values, host);
  member.client_urls = Written(advertised);
  HOLDFAST_TRY(MatchTls(plan.client_tls,
                        Joined(plan.gateway.listen_urls, plan.gateway.metrics_urls), advertised,
                        "listen-client-urls", ""));
  HOLDFAST_TRY(
      MatchTls(plan.peer_tls, plan.runtime.listen_peer_urls, {}, "listen-peer-urls", "peer-"));
  HOLDFAST_TRY(PlanMembership(values, plan));

  HOLDFAST_TRY(PlanCluster(values, host, plan));
  HOLDFAST_TRY(PlanTiming(values, member));
  HOLDFAST_TRY(PlanStorage(values, plan));
  return plan;
}

Result<ProxyPlan> PlanProxy(const conf::Values& values, const Host& host) {
  ProxyPlan plan;
  PlanServing(values, ProxyIoThreads(host), plan);
  DialPlan dialling = PlanDialling(values);
  if (dialling.endpoints.empty()) {
    return UsageError("a proxy needs --endpoints: the address of at least one member");
  }
  if (dialling.tls) plan.upstream_tls = TlsPlan{*dialling.tls, {}, {}};
  plan.client_tls = PlanClientPortTls(values, values.Text("data-dir"));
  const Urls& listened = plan.gateway.listen_urls =
      values.Urls("listen-addr", plan.client_tls.has_value());
  const Urls all = Joined(listened, plan.gateway.metrics_urls);
  // Plain text on this host with TLS to the cluster is a common wish, and --tls covers both sides.
  if (!std::ranges::any_of(all, &Url::tls) && !values.Text("tls").empty() &&
      !values.Switch("client-cert-auth")) {
    plan.client_tls.reset();
  }
  const Urls advertised =
      values.Urls("advertise-client-urls", std::ranges::any_of(listened, &Url::tls));
  HOLDFAST_TRY(MatchTls(plan.client_tls, all, advertised, "listen-addr", ""));
  for (const Url& endpoint : dialling.endpoints) {
    const auto same = [&](const Url& url) { return url.Address() == endpoint.Address(); };
    if (std::any_of(listened.begin(), listened.end(), same)) {
      return UsageError(endpoint.Address() +
                        " is both an endpoint and the proxy's own "
                        "--listen-addr");
    }
  }

  ProxyOptions& proxy = plan.proxy;
  proxy.endpoints = std::move(dialling.endpoints);
  proxy.name = values.Text("name").empty() ? host.name : values.Text("name");
  proxy.zone = values.Text("zone");
  proxy.advertise_urls = Written(advertised);
  const bool shows_certificate = plan.upstream_tls && !plan.upstream_tls->options.cert_file.empty();
  proxy.guard_listener = shows_certificate && !DemandsCertificates(plan.client_tls, listened) &&
                         !values.Switch("allow-open-listener");
  proxy.cache_prefixes = values.List("cache-prefix");
  proxy.cache_bytes = Size(values, "cache-bytes");
  proxy.watch_progress_interval = ProgressInterval(values);
  return plan;
}
}  // namespace holdfast::cli
