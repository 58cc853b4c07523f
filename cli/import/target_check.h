#pragma once
#include "cli/import/cluster_client.h"

namespace holdfast::cli::importing {
// Fails if the target would show keys to callers whom the source turns away, whether the source
// does that by auth or by demanding a client certificate.
Status CheckTargetIsGuarded(ClusterClient& source, ClusterClient& target);
}  // namespace holdfast::cli::importing
