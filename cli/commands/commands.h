#pragma once
#include <cstdint>
#include <span>

#include "cli/client/invocation.h"
#include "cli/common/command.h"

namespace holdfast::cli {
std::span<const Command> KeyCommands();
std::span<const Command> LeaseCommands();
std::span<const Command> ClusterCommands();
std::span<const Command> DiagnosticCommands();
std::span<const Command> RepairCommands();
std::span<const Command> BackupCommands();
std::span<const Command> AccessCommands();
std::span<const Command> CertCommands();

Outcome RunUnderLock(Session& session);
Outcome Doctor(Session& session);

// The member that the command's first word names, by its name or its id.
Result<std::uint64_t> NamedMember(Session& session);
}  // namespace holdfast::cli
