#pragma once
#include "cli/client/invocation.h"

namespace holdfast::cli {
// The commands about hosts that ask a cluster.
std::vector<Command> EnrolmentCommands();
// `cert revoke` without --dir.
Outcome RevokeInCluster(Session& session);
}  // namespace holdfast::cli
