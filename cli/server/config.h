#pragma once
#include <optional>
#include <string>
#include <vector>

#include "cli/server/host.h"
#include "conf/values.h"
#include "core/io/log.h"
#include "core/runtime/runtime.h"
#include "core/server/options.h"
#include "gateway/options.h"
#include "proxy/options.h"
#include "tls/context.h"

// Turns settings into each room's options, and refuses those that contradict each other. It opens
// no file and no socket.
namespace holdfast::cli {
struct TlsPlan {
  tls::Options options;
  // With auto-TLS, the files are first to be made for these hosts.
  std::vector<std::string> self_signed_hosts;
  Duration self_signed_lifetime{};
};

// What members and proxies have in common.
struct ServerPlan {
  LogOptions log;
  GatewayOptions gateway;
  std::optional<TlsPlan> client_tls;
  std::vector<std::string> warnings;
};

struct MemberPlan : ServerPlan {
  RuntimeOptions runtime;
  ServerOptions frontend;
  std::optional<TlsPlan> peer_tls;
  bool verifies_peers = false;  // Every peer URL demands a certificate from a trusted CA.
};

struct ProxyPlan : ServerPlan {
  ProxyOptions proxy;
  std::optional<TlsPlan> upstream_tls;
};

Result<MemberPlan> PlanMember(const conf::Values& values, const Host& host);
Result<ProxyPlan> PlanProxy(const conf::Values& values, const Host& host);

// The parts of those that concern TLS. Each is empty if the settings ask for none.
std::optional<TlsPlan> PlanClientPortTls(const conf::Values& values, const std::string& data_dir);
std::optional<TlsPlan> PlanPeerTls(const conf::Values& values, const std::string& data_dir);
}  // namespace holdfast::cli
