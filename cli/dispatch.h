#pragma once
#include <vector>

#include "cli/common/command.h"

namespace holdfast::cli {
const std::vector<Command>& AllCommands();
// Every flag that the command takes.
conf::Table TableOf(const Command& command);

// Runs the command that the arguments name, and returns the process's exit code.
int Main(conf::Sources sources);
}  // namespace holdfast::cli
