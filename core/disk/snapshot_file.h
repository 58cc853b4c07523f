#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/instant.h"
#include "core/base/log_state.h"
#include "core/disk/file_system.h"

// A snapshot is a head, the state's chunks and an end mark. Each of these *pieces* is checksummed.
// The same bytes go to a file, to a follower and into a backup.
namespace holdfast::disk {
struct SnapshotHead {
  ClusterId cluster{};
  LogMark mark;
  ClusterTime clock;
  std::string membership;
};

std::string EncodeSnapshotHead(const SnapshotHead& head);
Result<SnapshotHead> DecodeSnapshotHead(std::string_view piece, std::string_view name);
// Chunks are numbered from 1. An empty one is the end mark.
void AppendSnapshotChunk(std::string& out, LogMark mark, std::uint64_t number,
                         std::string_view chunk);
Result<std::string_view> DecodeSnapshotChunk(std::string_view piece, LogMark mark,
                                             std::uint64_t number, std::string_view name);

// Writes one snapshot, which gets its name only in Commit.
class SnapshotWriter {
 public:
  // `purpose` keeps apart the partial files of writers that exist at the same time.
  SnapshotWriter(FileSystem& files, std::string_view purpose, LogIndex index);

  Status Append(std::string_view piece);
  // Syncs and names the file, then removes older snapshots.
  Status Commit();
  void Abandon();

 private:
  FileSystem& files_;
  std::string partial_;
  LogIndex index_;
  std::unique_ptr<File> file_;
  std::uint64_t size_ = 0;
  std::uint64_t synced_ = 0;
};

struct SnapshotInfo {
  SnapshotHead head;
  std::uint64_t size = 0;
};

// Gives each chunk of the file to `take`.
Result<SnapshotInfo> ReadSnapshot(FileSystem& files, const std::string& name,
                                  const std::function<Status(std::string_view)>& take);
}  // namespace holdfast::disk
