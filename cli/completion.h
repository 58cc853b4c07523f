#pragma once
#include <string>
#include <string_view>

#include "core/base/result.h"

namespace holdfast::cli {
// The script that `holdfast completion SHELL` prints.
Result<std::string> CompletionScript(std::string_view shell);
}  // namespace holdfast::cli
