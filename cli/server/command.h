#pragma once
#include <span>

#include "cli/common/command.h"

namespace holdfast::cli {
std::span<const Command> ServerCommands();
}  // namespace holdfast::cli
