#pragma once
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/enrol/renewer.h"
#include "cli/server/tls_config.h"
#include "conf/values.h"
#include "core/io/log.h"
#include "core/runtime/initial_cluster.h"
#include "core/runtime/runtime.h"
#include "core/server/base/options.h"
#include "gateway/options.h"
#include "proxy/base/options.h"

// Turns settings into each module's options, and refuses those that contradict each other. It opens
// no file and no socket.
namespace holdfast::cli {
// What stands in for a listen address such as 0.0.0.0 when others are told where to call.
struct Host {
  std::string name;
  // The address from which this host reaches HOST:PORT, or else its first that is not loopback. It
  // may wait for DNS, but sends nothing to that host.
  std::function<std::string(const std::string& towards)> address;
  std::size_t cores = 1;  // Those that this process may use, within its container's quota.
  Dns dns{};
  // Whether a member has used this data directory.
  std::function<bool(const std::string& data_dir)> has_data = [](const auto&) { return false; };
};

Host ThisHost();

// What members and proxies have in common.
struct ServerConfig {
  LogOptions log;
  GatewayOptions gateway;
  std::optional<TlsConfig> client_tls;
  std::optional<RenewerOptions> enrolment;  // Without its token.
  std::vector<std::string> warnings;
};

struct MemberConfig : ServerConfig {
  RuntimeOptions runtime;
  ServerOptions server;
  SrvDomain discovery;  // Without a domain, there is none.
  std::optional<TlsConfig> peer_tls;
  bool verifies_peers = false;  // Every peer URL demands a certificate from a trusted CA.
};

struct ProxyConfig : ServerConfig {
  ProxyOptions proxy;
  std::optional<TlsConfig> upstream_tls;
  std::string data_dir;
};

Result<MemberConfig> ReadMemberConfig(const conf::Values& values, const Host& host);
Result<ProxyConfig> ReadProxyConfig(const conf::Values& values, const Host& host);
}  // namespace holdfast::cli
