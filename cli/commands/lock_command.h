#pragma once
#include "cli/client/invocation.h"

namespace holdfast::cli {
// `holdfast lock`: takes the lock, runs the command, and releases it.
Outcome RunUnderLock(Session& session);
}  // namespace holdfast::cli
