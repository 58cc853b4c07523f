#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/instant.h"
#include "core/base/log_state.h"
#include "core/storage/file_system.h"

// A snapshot is a head, the state's chunks and an end mark. Each of these *pieces* is checksummed.
// The same bytes go to a file, to a follower and into a backup.
namespace holdfast::storage {
struct SnapshotHead {
  ClusterId cluster{};
  EntryId last;  // The last entry that it covers.
  ClusterTime clock;
  std::string membership;
  MemberId source{};  // The member whose own work the state is, as far as anybody has checked.
  // The clusters that `cluster` was restored or recovered from, the nearest first.
  std::vector<ClusterId> ancestors{};
};

std::string EncodeSnapshotHead(const SnapshotHead& head);
Result<SnapshotHead> DecodeSnapshotHead(std::string_view piece, std::string_view name);
// Chunks are numbered from 1. An empty one is the end mark.
void AppendSnapshotChunk(std::string& out, EntryId last, std::uint64_t number,
                         std::string_view chunk);
Result<std::string_view> DecodeSnapshotChunk(std::string_view piece, EntryId last,
                                             std::uint64_t number, std::string_view name);

// Writes one snapshot, which gets its name only in Commit.
class SnapshotWriter {
 public:
  // `purpose` keeps apart the partial files of writers that exist at the same time.
  SnapshotWriter(FileSystem& files, std::string_view purpose, std::string name);

  Status Append(std::string_view piece);
  // Syncs and names the file, then removes all numbered snapshots but the newest.
  Status Commit();
  void Abandon();

 private:
  FileSystem& files_;
  std::string partial_;
  std::string name_;
  std::unique_ptr<File> file_;
  std::uint64_t size_ = 0;
  std::uint64_t synced_ = 0;
};

// Reads a snapshot a chunk at a time. Bytes after its end mark are ignored.
class SnapshotReader {
 public:
  static Result<SnapshotReader> Open(FileSystem& files, const std::string& name);
  static Result<SnapshotReader> Open(std::unique_ptr<File> file, const std::string& name);

  // Empty at the end.
  Result<std::string> Next();
  // Gives `take` each chunk that is left.
  Status ReadRest(const std::function<Status(std::string_view)>& take);

  [[nodiscard]] const SnapshotHead& head() const { return head_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  std::string name_;
  std::unique_ptr<File> file_;
  SnapshotHead head_;
  std::uint64_t size_ = 0;
  std::uint64_t offset_ = 0;
  std::uint64_t chunks_ = 0;
};

// Writes a whole snapshot. `next` gives the state's chunks, and an empty one at the end.
Status WriteSnapshot(FileSystem& files, const std::string& name, const SnapshotHead& head,
                     const std::function<Result<std::string>()>& next);
// The same for a state that hands its chunks to `take`. None may be empty.
using TakeChunk = std::function<Status(std::string_view)>;
Status WriteSnapshotFrom(FileSystem& files, const std::string& name, const SnapshotHead& head,
                         const std::function<Status(const TakeChunk& take)>& state);
std::string SnapshotName(LogIndex index);
}  // namespace holdfast::storage
