#pragma once
#include <string_view>

namespace holdfast {
// Whether systemd, or anything else that sets NOTIFY_SOCKET, waits for word from this process.
bool HasServiceManager();
// Sends it lines of sd_notify's protocol, such as "READY=1". It never blocks. Returns whether they
// were taken.
bool NotifyServiceManager(std::string_view lines);
}  // namespace holdfast
