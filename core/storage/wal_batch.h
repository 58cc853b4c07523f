#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/log_entry.h"
#include "core/base/log_state.h"

// The log's unit of writing, syncing and checksumming.
namespace holdfast::storage {
// Each batch restates all of this, so the last whole one tells the member's HardState
// whatever has happened to those before it.
struct WalBatchHead {
  HardState hard_state;
  EntryId previous;  // The batch's entries replace all that came after this.
  EntryId last;
  LogIndex committed;
};

// A batch being built: the head, then each entry through EncodeEntry(body, entry).
struct WalBatch {
  explicit WalBatch(const WalBatchHead& head);
  // What goes before the body. `salt` differs for each file, so that no value stored by a user, nor
  // a block left over from another file, can pass for a batch.
  [[nodiscard]] std::string FrameAt(std::uint64_t salt, std::uint64_t offset) const;
  // With the frame.
  [[nodiscard]] std::size_t size() const;

  LogIndex previous;
  OutputQueue body;
};

struct ReadBatch {
  WalBatchHead head;
  std::vector<LogEntry> entries;
  std::size_t size = 0;
};

// The batch at `offset` of a segment, unless it is not whole.
std::optional<ReadBatch> DecodeBatch(const SharedBytes& segment, std::uint64_t salt,
                                     std::size_t offset);
// The offset of the first whole batch after `offset`.
std::optional<std::size_t> FindBatch(const SharedBytes& segment, std::uint64_t salt,
                                     std::size_t offset);
}  // namespace holdfast::storage
