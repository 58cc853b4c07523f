#pragma once
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/result.h"

// The formats in this module are described in docs/internals/disk-format.md. Everything here
// blocks, so a running member calls it only from a Worker. Errors name the file.
// Code::kResourceExhausted is a full disk and can be tried again; Code::kDataLoss is bytes that
// fail their checksum.
namespace holdfast::storage {
class File {
 public:
  virtual ~File() = default;
  // Shorter than `size` only at the end of the file.
  virtual Result<std::string> Read(std::uint64_t offset, std::size_t size) = 0;
  // After a crash, any part of what was written since the last Sync may be missing or garbage.
  virtual Status WritePieces(std::uint64_t offset, std::span<const std::string_view> pieces) = 0;
  Status Write(std::uint64_t offset, std::string_view bytes) {
    return WritePieces(offset, {&bytes, 1});
  }
  // Advises that these bytes, which are synced, need not stay in the kernel's cache.
  virtual void Uncache(std::uint64_t /*offset*/, std::size_t /*size*/) {}
  virtual Status Truncate(std::uint64_t size) = 0;
  // After a failure nothing is known about the unsynced bytes, so it must not be tried again.
  virtual Status Sync() = 0;
  virtual Result<std::uint64_t> Size() = 0;
};

// One flat directory. Different files may be used from different threads.
class FileSystem {
 public:
  virtual ~FileSystem() = default;
  virtual Result<std::vector<std::string>> List() = 0;
  virtual Result<std::unique_ptr<File>> Open(const std::string& name) = 0;
  // Empties a file that exists.
  virtual Result<std::unique_ptr<File>> Create(const std::string& name) = 0;
  // Atomic, and replaces `to`.
  virtual Status Rename(const std::string& from, const std::string& to) = 0;
  // Gives the same file a second name.
  virtual Status Link(const std::string& from, const std::string& to) = 0;
  virtual Status Remove(const std::string& name) = 0;
  // Until this, a crash may undo creations, renames and removals.
  virtual Status SyncNames() = 0;
};
}  // namespace holdfast::storage
