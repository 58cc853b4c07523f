#pragma once
#include <memory>
#include <string>

#include "core/disk/file_system.h"

namespace holdfast {
// Opens a real directory, making it with mode 0700 if need be, and locks it against other
// processes for as long as the result lives.
Result<std::unique_ptr<disk::FileSystem>> OpenDirectory(const std::string& path);
}  // namespace holdfast
