#pragma once
#include <string>
#include <vector>

#include "cli/common/command.h"

namespace holdfast::cli {
const std::vector<Command>& AllCommands();
// Every flag that the command takes.
conf::Table TableOf(const Command& command);
// The command with its arguments, such as "holdfast get KEY".
std::string Usage(const Command& command);

// Both are made from the table of commands, as --help is, so they never fall behind it.
Outcome PrintCompletionScript(const conf::Values& values);
Outcome PrintManualPage(const conf::Values& values);

// Runs the command that the arguments name, and returns the process's exit code.
int Main(conf::Sources sources);
}  // namespace holdfast::cli
