#pragma once
#include <string>
#include <vector>

#include "conf/values.h"
#include "core/server/base/options.h"

namespace holdfast::cli {
// Reads --auth-token and --auth-token-ttl by etcd's rules. What has no effect adds a warning.
Status ReadLoginConfig(const conf::Values& values, ServerOptions& server,
                       std::vector<std::string>& warnings);
}  // namespace holdfast::cli
