#pragma once
#include <cstdint>
#include <string>

#include "cli/client/invocation.h"

namespace holdfast::cli {
// The revision that a flag names, by its number or by a time, for a key or a prefix. It is 0 if the
// flag is not given.
Result<std::int64_t> RevisionAtFlag(Session& session, const std::string& flag,
                                    const std::string& key, bool prefix, bool stale = false);
// The same for a flag that says where changes begin: a time gives the first revision from then on.
Result<std::int64_t> RevisionFromFlag(Session& session, const std::string& flag,
                                      const std::string& key, bool prefix, bool stale = false);
}  // namespace holdfast::cli
