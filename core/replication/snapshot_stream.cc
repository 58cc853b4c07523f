#include "core/replication/snapshot_stream.h"

namespace holdfast {
bool SnapshotStream::Next(std::size_t size, std::string& piece) {
  if (!state_) return false;
  if (pieces_ == 0) {
    piece += storage::EncodeSnapshotHead(head_);
  } else {
    chunk_.clear();
    while (state_ && chunk_.empty()) {
      if (!state_->Next(size, chunk_)) state_.reset();
    }
    storage::AppendSnapshotChunk(piece, head_.last, pieces_, chunk_);
  }
  ++pieces_;
  return true;
}
}  // namespace holdfast
