#pragma once
#include <string>

#include "core/base/result.h"

namespace holdfast {
// `owner` is "USER", "USER:GROUP" or ":GROUP", as names or numbers. For one thread at a time.
Status SetFileOwner(const std::string& path, const std::string& owner);
}  // namespace holdfast
