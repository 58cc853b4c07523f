#pragma once
#include <memory>

#include "core/api/state_machine.h"
#include "core/storage/snapshot_file.h"

namespace holdfast {
// The member as of its applied index, as the pieces of a snapshot file.
class SnapshotStream : public StateReader {
 public:
  SnapshotStream(storage::SnapshotHead head, std::unique_ptr<StateReader> state)
      : head_(std::move(head)), state_(std::move(state)) {}

  bool Next(std::size_t size, std::string& piece) override;
  [[nodiscard]] LogIndex index() const { return head_.last.index; }

 private:
  storage::SnapshotHead head_;
  std::unique_ptr<StateReader> state_;  // Null after the end mark.
  std::uint64_t pieces_ = 0;
  std::string chunk_;
};
}  // namespace holdfast
