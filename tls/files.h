#pragma once
#include <sys/types.h>

#include <string>
#include <string_view>

#include "core/base/result.h"

// Small files that are read and replaced whole. Errors start with the file's name.
namespace holdfast::tls {
Result<std::string> ReadFile(const std::string& path);
// Replaces the file in one step, so that nobody reads half of it.
Status WriteFile(const std::string& path, std::string_view text, mode_t mode);
// Makes it and its parents, for their owner alone, unless they exist.
Status MakeFolder(const std::string& path);
}  // namespace holdfast::tls
