#pragma once
#include <cstdint>
#include <string>

#include "cli/client/invocation.h"

namespace holdfast::cli {
// Saves the cluster's snapshot, and returns its size. The file appears, or is replaced, only once
// it is whole, matches its checksum and is synced. Only its owner may read it.
Result<std::int64_t> DownloadSnapshot(Session& session, const std::string& path);
}  // namespace holdfast::cli
