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
// Takes over an open file. Unlike a directory's files, it leaves what it reads in the page cache.
std::unique_ptr<storage::File> AdoptFile(int descriptor, std::string name);
}  // namespace holdfast
