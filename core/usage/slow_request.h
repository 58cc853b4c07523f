#pragma once
#include <optional>
#include <string>

#include "core/api/service.h"
#include "core/usage/request_keys.h"
#include "core/usage/usage_tables.h"

namespace holdfast {
// `user "shop" at "10.0.0.7" through the proxy at "10.0.0.9"`, safe for a log.
std::string DescribeCaller(const UsageKey& caller);

// One line for the log, for a call that has ended. It names the keys as they are stored, and no
// value. `status` is null if the call was cancelled.
std::string DescribeSlowRequest(const Call& call, const Status* status, const UsageKey& caller,
                                const std::optional<RequestKeys>& keys, std::string_view jail);
}  // namespace holdfast
