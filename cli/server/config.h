#pragma once
#include <optional>
#include <string>
#include <vector>

#include "cli/server/host.h"
#include "cli/server/tls_config.h"
#include "conf/values.h"
#include "core/io/log.h"
#include "core/runtime/runtime.h"
#include "core/server/options.h"
#include "gateway/options.h"
#include "proxy/options.h"

// Turns settings into each module's options, and refuses those that contradict each other. It opens
// no file and no socket.
namespace holdfast::cli {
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
}  // namespace holdfast::cli
