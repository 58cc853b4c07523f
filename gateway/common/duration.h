#pragma once
#include <optional>
#include <string_view>

#include "core/base/instant.h"

namespace holdfast::gateway {
// Parses "30s", "1h30m" or a bare number of seconds. Returns nothing if it is negative or longer
// than any lease.
std::optional<Duration> ParseDuration(std::string_view text);
}  // namespace holdfast::gateway
