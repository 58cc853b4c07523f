#include "core/runtime/peer_frames.h"

#include <algorithm>

#include "core/base/bytes.h"

namespace holdfast {
namespace {
constexpr std::string_view kAnyVersion = "HOLDFAST PEER ";
// As PeerTransport writes it, a frame begins with its kind and its sender's cluster.
constexpr std::size_t kKindBytes = 1;
constexpr std::size_t kHeaderBytes = kKindBytes + sizeof(ClusterId);
}  // namespace

Status FrameReader::Read(std::string_view bytes) {
  if (!greeted_) HOLDFAST_TRY(ReadGreeting(bytes));
  while (!bytes.empty()) HOLDFAST_TRY(ReadFrame(bytes));
  return {};
}

bool FrameReader::Fill(std::string_view& bytes, std::size_t size) {
  const std::size_t taken = std::min(bytes.size(), size - partial_.size());
  partial_.append(bytes.substr(0, taken));
  bytes.remove_prefix(taken);
  return partial_.size() == size;
}

Status FrameReader::ReadGreeting(std::string_view& bytes) {
  const bool whole = Fill(bytes, kPeerGreeting.size());
  if (!kPeerGreeting.starts_with(partial_)) {
    return Error(Code::kInvalidArgument,
                 partial_.starts_with(kAnyVersion)
                     ? "this member speaks version 1 of the peer protocol"
                     : "this is Holdfast's peer port; clients use the client port");
  }
  greeted_ = whole;
  if (whole) partial_.clear();
  return {};
}

// Takes at least one byte.
Status FrameReader::ReadFrame(std::string_view& bytes) {
  if (to_skip_ > 0) {
    const std::size_t skipped = std::min(to_skip_, bytes.size());
    bytes.remove_prefix(skipped);
    to_skip_ -= skipped;
    return {};
  }
  if (frame_size_ == 0) {
    if (!Fill(bytes, sizeof(std::uint32_t))) return {};
    frame_size_ = ByteReader(partial_).Fixed<std::uint32_t>();
    partial_.clear();
    header_checked_ = false;
    if (frame_size_ <= kMaxFrameBytes) return {};
    return Error(Code::kInvalidArgument, "a peer frame is over 256 MiB");
  }
  if (!header_checked_) {
    if (!Fill(bytes, std::min(frame_size_, kHeaderBytes))) return {};
    HOLDFAST_TRY(CheckHeader());
    if (to_skip_ > 0) return {};
    header_checked_ = true;
    partial_.reserve(frame_size_);
  }
  if (!Fill(bytes, frame_size_)) return {};
  frame_size_ = 0;
  sink_.large_bytes -= std::exchange(claimed_, 0);
  sink_.on_frame(std::exchange(partial_, {}));
  return {};
}

Status FrameReader::CheckHeader() {
  const ClusterId ours = sink_.cluster();
  ByteReader head(partial_);
  head.Take(kKindBytes);
  const bool from_member = ours != ClusterId() && head.Fixed<ClusterId>() == ours;
  from_member_ = from_member_ || from_member;
  if (frame_size_ <= kSmallFrameBytes) return {};
  if (ours == ClusterId()) {
    // A leader sends entries to a member that it has added, before that has heard of it.
    to_skip_ = std::exchange(frame_size_, 0) - kHeaderBytes;
    partial_.clear();
    return {};
  }
  if (!from_member) {
    return Error(Code::kInvalidArgument,
                 "only this cluster's members may send over 256 KiB at once");
  }
  if (sink_.large_bytes + frame_size_ > kMaxLargeBytes) {
    return Error(Code::kResourceExhausted, "512 MiB of large peer frames are arriving already");
  }
  sink_.large_bytes += claimed_ = frame_size_;
  return {};
}
}  // namespace holdfast
