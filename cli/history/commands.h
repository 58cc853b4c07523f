#pragma once
#include "cli/client/invocation.h"

namespace holdfast::cli {
// export_and_load.cc
Outcome ExportPrefix(Session& session);
Outcome LoadPrefix(Session& session);

// Gives a revert or a load the time that its largest takes, unless --command-timeout is set.
void AllowForRewrite(Session& session);
}  // namespace holdfast::cli
