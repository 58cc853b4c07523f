#pragma once
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/storage/file_system.h"
#include "core/storage/wal_batch.h"

namespace holdfast::storage {
// What the log holds beyond a snapshot.
struct WalContents {
  HardState hard_state;
  LogIndex committed;
  std::vector<LogEntry> entries;
  EntryId end;  // As its last batch has it, which is beyond `entries` only after damage.
  std::optional<LogEntry> last_membership;  // The last that could be read, wherever it lay.
  // Set when synced entries are unreadable or missing. `entries` then stops before them.
  std::optional<Error> damage;
  bool whole = true;  // Any damage lies in entries that the snapshot has made needless.
};

// The write-ahead log: numbered segment files of batches.
class Wal {
 public:
  Wal(FileSystem& files, std::uint64_t directory, std::size_t segment_bytes)
      : files_(files), directory_(directory), segment_bytes_(segment_bytes) {}

  // Begins the log of a new member.
  Status Create(const WalBatchHead& first = {});
  // Reads every segment, and changes nothing. It fails if even the HardState cannot be known.
  Result<WalContents> Open(EntryId snapshot);
  // After Open found no damage: cuts off a torn tail, and syncs what was read.
  Status Resume();
  // After it found some: replaces every segment with one that holds `contents`, and sets the old
  // ones aside.
  Status Rebuild(EntryId snapshot, const WalContents& contents);

  // Writes and syncs: Raft acknowledges nothing before this returns (thesis, 3.8). If the disk was
  // full, the same batch may be given again.
  Status Append(const WalBatch& batch);
  // The next batch begins a segment, so that a snapshot taken now can free all earlier ones.
  void EndSegment() { full_ = true; }
  // Gives up the segments that a synced snapshot at `index` has made needless, and returns their
  // names. The caller removes them, in that order.
  std::vector<std::string> Release(LogIndex index);

  // Reads one segment, and fails with Code::kDataLoss if it is damaged. It may be one in use.
  static Status Check(FileSystem& files, std::uint64_t directory, std::uint64_t number, bool last);

 private:
  struct Segment {
    std::uint64_t number;
    LogIndex previous;  // Of its first batch.
  };
  class Replay;

  Status BeginSegment(const WalBatch& first);
  void ZeroAhead(std::uint64_t end, std::size_t batch_bytes);
  Status ReadSegment(std::uint64_t number, bool last, Replay& replay);
  [[nodiscard]] std::uint64_t Salt(std::uint64_t number) const;

  FileSystem& files_;
  std::uint64_t directory_;
  std::size_t segment_bytes_;
  std::deque<Segment> segments_;
  std::unique_ptr<File> file_;
  std::uint64_t size_ = 0;
  std::uint64_t last_batch_ = 0;  // The offset of the last one that Open read.
  std::uint64_t zeroed_ = 0;
  bool full_ = false;
  bool torn_ = false;
};
}  // namespace holdfast::storage
