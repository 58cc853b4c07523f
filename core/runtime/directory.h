#pragma once
#include <memory>
#include <string>

#include "core/storage/file_system.h"

namespace holdfast {
enum class DirectoryUse : std::uint8_t {
  kRead,
  kOwnExisting,  // Locks it against other processes for as long as it is open.
  kOwn,          // The same, first making it with mode 0700 if need be.
};

// Its calls block, so a running member makes them on a worker. A full disk, or no descriptor left,
// is Code::kResourceExhausted; a failed sync never is.
Result<std::unique_ptr<storage::FileSystem>> OpenDirectory(const std::string& path,
                                                           DirectoryUse use);
}  // namespace holdfast
