#include "cli/server/settings.h"

#include <fmt/core.h>

#include <array>

#include "cli/common/dial_config.h"
#include "core/io/log.h"
#include "core/runtime/runtime.h"
#include "core/server/base/options.h"
#include "gateway/options.h"
#include "proxy/base/options.h"

namespace holdfast::cli {
namespace {
using namespace conf;
using enum Kind;
constexpr std::int64_t kInt32Max = 2'147'483'647;

// A default stands in the options of the module that uses it, and the rows below read it there.
const RuntimeOptions kRuntimeDefaults{};
const MemberOptions kMemberDefaults{};
const ServerOptions kServerDefaults{};
const GatewayOptions kGatewayDefaults{};

// In the order of their enums.
constexpr std::string_view kCompactionModes = "periodic|revision";
constexpr std::string_view kLogLevels = "debug|info|warn|error|panic|fatal";
constexpr std::string_view kTlsVersions = "TLS1.2|TLS1.3";

// clang-format off
const auto kMember = std::to_array<Setting>({
  {"name", kText, kMemberDefaults.name, "This member's name, as in --initial-cluster.", "NAME"},
  {"data-dir", kText, "", "Where the log and snapshots go. NAME.etcd if not given.", "DIR"},
  {"wal-dir", kText, "",
   "A directory of its own for the log, which moves there. The data directory remembers it.",
   "DIR"},
  {"listen-client-urls", kUrls, "http://localhost:2379",
   "Where to serve clients: http, https, unix or unixs. The default turns to https with a "
   "certificate."},
  {"listen-client-http-urls", kUrls, "", "More of the same: every port serves every protocol."},
  {"advertise-client-urls", kUrls, "",
   "Where clients are told to find this member. The listen URLs if not given."},
  {"listen-peer-urls", kUrls, "http://localhost:2380",
   "Where to serve other members. The default turns to https with a certificate."},
  {"initial-advertise-peer-urls", kUrls, "",
   "Where other members find this one. Its entry in --initial-cluster, or else the listen URLs, "
   "if not given."},
  {"initial-cluster", kList, "",
   "Every member of a cluster that this one founds or joins. This one alone if not given.",
   "NAME=URL,..."},
  {"initial-cluster-state", kChoice, "new",
   "Use existing to join a running cluster after `member add`.", "new|existing"},
  {"initial-cluster-token", kText, kMemberDefaults.initial_cluster_token,
   "Keeps clusters that are founded apart."},
  {"discovery-srv", kText, "",
   "Take the initial cluster from this domain's SRV records _etcd-server-ssl._tcp and "
   "_etcd-server._tcp.", "DOMAIN"},
  {"discovery-srv-name", kText, "", "A suffix for those: _etcd-server-NAME._tcp.", "NAME"},
});

const auto kMembership = std::to_array<Setting>({
  {"join", kText, "",
   "Join the cluster that this leads to: any member's peer port, a name for several, a TCP "
   "balancer, or without a port an SRV name. With this or --bootstrap, the name defaults to the "
   "host's and the peer port to 0.0.0.0:2380.", "HOST:PORT"},
  {"bootstrap", kSwitch, "false",
   "Found a cluster that others may join, unless one exists already. It is safe to leave on, and "
   "on every machine."},
  {"join-token", kSecret, "",
   "What a joining member must know, unless its certificate marks it as a member: by its role "
   "under Holdfast's own CA, or by --peer-cert-allowed-cn or -hostname.", "SECRET"},
  {"voters", kNumber, "",
   Interned(fmt::format("Keep so many voters, and further members as standbys. {} with --join or "
                        "--bootstrap.", kVotersWhenJoining)), "", "", 1, 9},
  {"dead-member-timeout", kDuration, "",
   Interned(fmt::format("Replace and remove a member that has been gone for so long. {} with "
                        "--join or --bootstrap; 0 is never.",
                        Default(kDeadMemberTimeoutWhenJoining)))},
  {"max-feature-level", kNumber, "",
   "Hold the cluster at this level, so that an upgrade can be rolled back.", "", "", 1},
  {"force-new-cluster", kSwitch, "false",
   "Found a cluster of this member alone from its data, as `holdfast recover` does. It acts once."},
});

const auto kAvailability = std::to_array<Setting>({
  {"zone", kText, "", "This member's availability zone.", "NAME"},
  {"leader-priority", kNumber, Default(kMemberDefaults.leader_priority),
   "Leadership settles on the healthy member with the highest.", "", "", -kInt32Max, kInt32Max},
  {"heartbeat-interval", kNumber, "", "A floor under the measured heartbeat interval.", "MS", "",
   1, 50'000},
  {"election-timeout", kNumber, "", "A floor under the measured election timeout.", "MS", "",
   1, 50'000},
  {"fixed-timeouts", kSwitch, "false", "Use the two above as they are, whatever is measured."},
  {"disk-stall-limit", kDuration, Default(kMemberDefaults.disk_stall_limit),
   "Exit when this member's disk finishes no write for so long while the others' do."},
});

const auto kStorage = std::to_array<Setting>({
  {"quota-backend-bytes", kBytes, DefaultSize(kServerDefaults.quota_bytes),
   "The most memory for the state, with its history. 0 means the default, and -1 no limit.",
   "", "", -1},
  {"compact-when-full", kSwitch, Default(kServerDefaults.compact_when_full),
   "At the quota, drop the oldest history to make room. If false, refuse writes instead."},
  {"max-txn-ops", kNumber, Default(kServerDefaults.max_txn_ops),
   "The most operations in a transaction.", "", "", 1, kInt32Max},
  {"auto-compaction-mode", kChoice,
   DefaultChoice(kCompactionModes, kServerDefaults.auto_compaction_mode),
   "How to read the retention.", kCompactionModes},
  {"auto-compaction-retention", kText, "0",
   "The history to keep: hours or a duration, or else a number of revisions. 0 keeps all "
   "that fits in the quota.", "AMOUNT"},
  {"snapshot-log-bytes", kBytes, DefaultSize(kMemberDefaults.snapshot_bytes),
   "Take a snapshot when the files exceed twice the state by this much.", "", "", 1},
  {"snapshot-count", kNumber, "", "Also take one after this many entries."},
  {"scrub-interval", kDuration, Default(kMemberDefaults.scrub_interval),
   "How often the whole state and the files are checked for damage. 0 is never."},
  {"backup-dir", kText, "", "Save backups here.", "DIR"},
  {"backup-interval", kDuration, Default(kRuntimeDefaults.backup_interval), "How often."},
  {"backup-keep", kNumber, Default(kRuntimeDefaults.backup_keep),
   "How many of the newest to keep.", "", "", 1},
  {"memory-mlock", kSwitch, "false", "Keep the process out of swap.", "",
   "experimental-memory-mlock"},
});

const auto kAccess = std::to_array<Setting>({
  {"bcrypt-cost", kNumber, Default(kServerDefaults.bcrypt_cost),
   "The cost of hashing a password.", "", "", 4, 31},
  {"auth-token", kText, "simple",
   "With simple, each use extends a login. With jwt it lasts a fixed time: 5m, or as in "
   "jwt,ttl=10m. The cluster signs both kinds with its own key.", "TYPE,OPTION=VALUE,..."},
  {"auth-token-ttl", kNumber, Default(kServerDefaults.token_ttl / 1s),
   "How long a simple token lasts after its last use. 0 means the default.", "SECONDS", "", 0, kInt32Max},
  {"audit-log", kText, "",
   "A file, or stdout or stderr, for logins, denials and changes to access, one JSON object a "
   "line. They go to the ordinary log if not given.", "FILE"},
});

const auto kProxy = std::to_array<Setting>({
  Repeatable({"endpoints", kAddresses, "",
   "Members, other proxies or an etcd cluster. One member is enough to find the rest. Required."}),
  {"discovery-srv", kText, "",
   "In place of --endpoints, those in this domain's SRV records _etcd-client-ssl._tcp.", "DOMAIN"},
  {"discovery-srv-name", kText, "", "A suffix for those: _etcd-client-ssl-NAME._tcp.", "NAME"},
  {"insecure-discovery", kSwitch, "false",
   "Also take the plain-text endpoints in _etcd-client._tcp, and do without --cacert."},
  {"listen-addr", kAddresses, "127.0.0.1:2379",
   "Where to serve clients. A bare host:port uses TLS if there is a certificate.", "",
   "listen-client-urls"},
  {"allow-open-listener", kSwitch, "false",
   "Serve callers who show no certificate even while the cluster has auth off. The proxy's own "
   "certificate then gives every key to whoever can reach it."},
  {"advertise-client-urls", kAddresses, "",
   "Answer MemberList with these URLs, so that clients stay on the proxy.", "",
   "advertise-client-url"},
  {"name", kText, "", "How members list this proxy. The host's name if not given.", "NAME"},
  {"zone", kText, "", "Prefer members in this availability zone.", "NAME"},
  {"cache-prefix", kTexts, "", "Keep this prefix in the mirror, read or not.", "PREFIX"},
  {"max-stale-prefix", kTexts, "",
   "Let reads under this prefix be so old, unless they give a max_stale.", "PREFIX=TIME"},
  {"cache-bytes", kBytes, DefaultSize(ProxyOptions().cache_bytes),
   "The mirror's budget. With 0, every read is forwarded."},
  {"token", kSecret, "", "The proxy's own token, for filling --cache-prefix with auth on.", "TOKEN"},
  {"token-file", kText, "", "A file that holds that token.", "FILE"},
  {"default-token", kSecret, "",
   "The token of callers who show no credentials. Only on loopback and Unix sockets.", "TOKEN"},
  {"default-token-file", kText, "", "A file that holds that token.", "FILE"},
  {"data-dir", kText, "default.proxy",
   "Where it remembers the members, and where --enrol and --auto-tls keep its certificate.", "DIR"},
});

const auto kServing = std::to_array<Setting>({
  {"config-file", kText, "", "A YAML file of settings.", "FILE"},
  {"check", kSwitch, "false", "Only check the settings, print those that are given, and exit."},
  {"listen-metrics-urls", kAddresses, "",
   "Ports that serve only /metrics, /version and the health checks.", "", "metrics-addr"},
  {"socket-reuse-port", kSwitch, "false",
   "Let a successor bind the client ports while this process drains. Both need it.", "",
   "reuse-port"},
  {"socket-mode", kText, "",
   "The permissions of its Unix sockets for clients, in octal. If not given, a proxy's are 0666 "
   "and a member's follow the umask.", "MODE"},
  {"socket-owner", kText, "", "Their owner, their group, or both.", "USER:GROUP"},
  {"drain-timeout", kDuration, Default(kGatewayDefaults.drain_timeout),
   "How long calls may take to finish after SIGTERM."},
  {"max-request-bytes", kBytes, DefaultSize(kServerDefaults.max_request_bytes),
   "The largest request.", "", "max-send-bytes", 1, 1 << 30},
  {"max-concurrent-streams", kNumber, Default(kGatewayDefaults.max_concurrent_streams),
   "The most calls on one HTTP/2 connection.", "", "", 1, 4'294'967'295},
  {"max-connections", kNumber, Default(kGatewayDefaults.max_connections),
   "The most client connections. 0 is as many as the limit on open files allows."},
  {"io-threads", kNumber, "",
   "Threads for client connections and for reads, besides the main one. If not given, a member "
   "with four cores or more takes half of them, up to 8, and a proxy with 16 or more takes 2.", "",
   "", 0, 256},
  {"enable-v2", kSwitch, Default(kGatewayDefaults.enable_v2), "Also serve etcd's v2 API."},
  {"enable-ui", kSwitch, Default(kGatewayDefaults.enable_ui), "Serve the console at /ui."},
  {"watch-progress-notify-interval", kDuration, Default(kServerDefaults.watch_progress_interval),
   "How often a quiet gRPC watch that asked for it hears of progress.", "",
   "experimental-watch-progress-notify-interval"},
  {"warning-unary-request-duration", kDuration, Default(kServerDefaults.slow_request),
   "Log a request that takes this long. 0 logs none.", "",
   "experimental-warning-unary-request-duration"},
  {"grpc-keepalive-interval", kDuration, Default(kGatewayDefaults.keepalive_interval),
   "Ping an HTTP/2 client that has been silent for so long. 0 is never."},
  {"grpc-keepalive-timeout", kDuration, Default(kGatewayDefaults.keepalive_timeout),
   "Close its connection if it stays silent for so long after the ping. 0 is never."},
  {"grpc-keepalive-min-time", kDuration, Default(kGatewayDefaults.keepalive_min_time),
   "Disconnect a client that keeps pinging more often than this. 0 allows any rate."},
  {"cors", kList, "", "Origins whose web pages may call, or *.", "ORIGIN,..."},
  {"host-whitelist", kList, "",
   "Host names that plain-text ports answer to, or *. Localhost and advertised names need no entry.", "HOST,..."},
  {"log-level", kChoice, DefaultChoice(kLogLevels, LogOptions().level),
   "The least that is logged.", kLogLevels},
  {"debug", kSwitch, "false", "The same as --log-level=debug."},
  {"log-format", kChoice, "text", "How log lines are written. Console is text.",
   "text|json|console"},
  {"log-outputs", kList, Interned(LogOptions().outputs.front()),
   "Any of stderr, stdout and files.", "OUTPUT,...", "log-output"},
});

const auto kClientPortTls = std::to_array<Setting>({
  {"tls", kText, "",
   "Mutual TLS on every link, with DIR/NAME.crt, DIR/NAME.key, DIR/ca.crt and any DIR/ca.crl, as "
   "`holdfast cert` writes them.", "DIR/NAME"},
  {"cert-file", kText, "", "The certificate shown to clients.", "FILE"},
  {"key-file", kText, "", "Its key.", "FILE"},
  {"trusted-ca-file", kText, "", "Clients must show a certificate from one of these CAs.", "FILE"},
  {"client-cert-auth", kSwitch, "false", "Take a client certificate's common name as its user."},
  {"client-cert-optional", kSwitch, "false",
   "Also admit clients that show no certificate, such as those with a token."},
  {"client-crl-file", kText, "", "Client certificates that are revoked.", "FILE"},
  {"client-cert-allowed-cn", kList, "", "Admit only these common names.", "NAME,..."},
  {"client-cert-allowed-hostname", kList, "", "Admit only certificates for these hosts.",
   "HOST,..."},
  {"auto-tls", kSwitch, "false", "Serve clients with a self-signed certificate, if none is given."},
  {"self-signed-cert-validity", kNumber, "1", "How long such a certificate lasts.", "YEARS", "",
   1, 100},
  {"tls-min-version", kChoice, DefaultChoice(kTlsVersions, tls::Options().min_version),
   "The oldest version allowed.", kTlsVersions},
  {"tls-max-version", kChoice, DefaultChoice(kTlsVersions, tls::Options().max_version),
   "The newest version allowed.", kTlsVersions},
  {"cipher-suites", kList, "", "Allow only these, by their IANA names.", "SUITE,...",
   "listen-cipher-suites"},
});

const auto kPeerTls = std::to_array<Setting>({
  {"peer-cert-file", kText, "", "The certificate shown to other members.", "FILE"},
  {"peer-key-file", kText, "", "Its key.", "FILE"},
  {"peer-client-cert-file", kText, "", "Another to show when dialling them.", "FILE"},
  {"peer-client-key-file", kText, "", "Its key.", "FILE"},
  {"peer-trusted-ca-file", kText, "", "Peers must show a certificate from one of these CAs.",
   "FILE"},
  {"peer-client-cert-auth", kSwitch, "false", "Insist on that: refuse to start without the CA."},
  {"peer-crl-file", kText, "", "Peer certificates that are revoked.", "FILE"},
  {"peer-cert-allowed-cn", kList, "", "Admit only these common names as peers.", "NAME,..."},
  {"peer-cert-allowed-hostname", kList, "", "Admit only certificates for these hosts as peers.",
   "HOST,..."},
  {"peer-auto-tls", kSwitch, "false",
   "Encrypt peer links with self-signed certificates, if none is given. Peers are not verified."},
});

const auto kEnrolment = std::to_array<Setting>({
  {"enrol", kSwitch, "false",
   "Mutual TLS on every link, with a certificate that the cluster issues and renews. The files are "
   "DATA_DIR/tls/NAME, unless --tls says otherwise."},
  {"enrol-token", kSecret, "",
   "From `holdfast enrol-token create`, for the first certificate. It implies --enrol.", "TOKEN"},
  {"enrol-token-file", kText, "", "A file that holds that token.", "FILE"},
  {"enrol-endpoints", kAddresses, "",
   "Members to enrol at. If not given, a proxy's --endpoints, or the hosts of a member's --join at "
   "its own client port."},
});

constexpr std::array kUpstreamTls{kCaCert, kCert, kKey, kSkipVerify};
// clang-format on
}  // namespace

conf::Table ServeTable() {
  return {{"Member", kMember},
          {"Joining and replacing", kMembership},
          {"Availability", kAvailability},
          {"Storage", kStorage},
          {"Access", kAccess},
          {"Serving", kServing},
          {"Enrolment", kEnrolment},
          {"TLS for clients", kClientPortTls},
          {"TLS between members", kPeerTls},
          EtcdServerGroup(),
          EtcdCommonGroup()};
}

conf::Table ProxyTable() {
  return {{"Proxy", kProxy},
          {"Serving", kServing},
          {"Enrolment", kEnrolment},
          {"TLS for clients", kClientPortTls},
          {"TLS to the cluster", kUpstreamTls},
          EtcdProxyGroup(),
          EtcdCommonGroup()};
}
}  // namespace holdfast::cli
