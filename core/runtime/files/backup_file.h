#pragma once
#include <memory>
#include <string>

#include "core/storage/file_system.h"

// Backups as operators keep them, and a place for one that is only passing through.
namespace holdfast {
// Opens a backup for reading at any offset. One that is compressed with gzip, or that comes through
// a pipe, is first unpacked into a temporary file.
Result<std::unique_ptr<storage::File>> OpenBackup(const std::string& path);

// An empty file in $TMPDIR, or else /var/tmp. It has no name, so nothing is left of it afterwards.
Result<std::unique_ptr<storage::File>> CreateTemporaryFile();
}  // namespace holdfast
