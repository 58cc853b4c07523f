#pragma once
#include "core/base/result.h"

// How a call to another process fails when its connection does.
namespace holdfast::client {
// The call never left this process, so it is safe to send elsewhere. The detail says why: refused,
// no answer, or the cause of a failed TLS handshake.
inline constexpr ErrorKind kNotSent{Code::kUnavailable, "holdfast: cannot connect"};
// The connection broke, or the endpoint was destroyed, after the call may have arrived.
inline constexpr ErrorKind kConnectionLost{Code::kUnavailable, "holdfast: connection lost"};
}  // namespace holdfast::client
