#pragma once
#include <cstdint>

#include "cli/client/invocation.h"
#include "cli/common/command.h"

// What one file of client commands defines for another.
namespace holdfast::cli {
Outcome RunUnderLock(Session& session);
Outcome Doctor(Session& session);

// The member that the command's first word names, by its name or its id.
Result<std::uint64_t> NamedMember(Session& session);
}  // namespace holdfast::cli
