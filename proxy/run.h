#pragma once
#include <memory>

#include "core/api/service.h"
#include "core/base/logger.h"
#include "core/io/loop.h"
#include "proxy/base/env.h"
#include "tls/context.h"

namespace holdfast {
// Starts a proxy on the loop and returns at once; it is unready until it reaches the cluster. Give
// the Service to a gateway, and destroy it after the gateway and before the loop. `upstream_tls` is
// for the endpoints that use TLS, and may be null if none does. The last three are as in ProxyEnv.
std::unique_ptr<Service> StartProxy(Loop& loop, Logger& logger, ProxyOptions options,
                                    std::shared_ptr<const tls::Context> upstream_tls,
                                    const holdfastpb::TlsView* tls_view = nullptr,
                                    std::function<void(const KnownMembers&)> remember = {},
                                    std::function<void(const std::string&)> on_trust = {});
}  // namespace holdfast
