#pragma once
#include <memory>
#include <string>

#include "core/runtime/directory.h"

// A member's files, whose log may be in a directory of its own, as with etcd's --wal-dir.
namespace holdfast {
// Fails if either directory holds etcd's files, and says how to carry them over. It changes
// nothing. `wal_dir` may be empty.
Status CheckHoldsNoEtcdData(const std::string& data_dir, const std::string& wal_dir);

// Locks both directories, and presents them as one. A log that is still in the data directory moves
// to `wal_dir`.
//
// The data directory remembers where its log went, so an empty `wal_dir` means the same as last
// time. A directory that does not hold that log is refused: a member must not mistake a disk that
// is not mounted for a lost log.
Result<std::unique_ptr<storage::FileSystem>> OpenDataDirectory(const std::string& data_dir,
                                                               const std::string& wal_dir,
                                                               DirectoryUse use);
}  // namespace holdfast
