#pragma once
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "core/base/ids.h"
#include "core/base/result.h"

// A peer link carries frames one way: a greeting with the protocol's version, then each frame
// behind its length as four bytes. An empty frame only keeps the link open.
namespace holdfast {
constexpr std::string_view kPeerGreeting = "HOLDFAST PEER 1\n";

// What the links to one peer port have in common.
struct FrameSink {
  std::function<void(std::string frame)> on_frame;
  std::function<ClusterId()> cluster;  // Zero until the member has entered one.
  std::size_t large_bytes = 0;         // Of the large frames that are arriving now.
};

// Reads one link, from input that is cut anywhere. A frame is refused from its first few bytes.
class FrameReader {
 public:
  static constexpr std::size_t kMaxFrameBytes = 256 << 20;
  // A frame above this is large. Only one that names our own cluster may be.
  static constexpr std::size_t kSmallFrameBytes = 256 << 10;
  static constexpr std::size_t kMaxLargeBytes = 512 << 20;  // Over all links.

  explicit FrameReader(FrameSink& sink) : sink_(sink) {}
  ~FrameReader() { sink_.large_bytes -= claimed_; }
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;

  // There is no going on after an error.
  Status Read(std::string_view bytes);

  [[nodiscard]] bool greeted() const { return greeted_; }
  // Whether a frame has named our cluster.
  [[nodiscard]] bool from_member() const { return from_member_; }

 private:
  // Moves bytes to `partial_` until it has `size` of them.
  bool Fill(std::string_view& bytes, std::size_t size);
  Status ReadGreeting(std::string_view& bytes);
  Status ReadFrame(std::string_view& bytes);
  Status CheckHeader();

  FrameSink& sink_;
  std::string partial_;
  std::size_t frame_size_ = 0;  // Zero between frames.
  std::size_t claimed_ = 0;     // Its part of `large_bytes`.
  std::size_t to_skip_ = 0;
  bool header_checked_ = false;
  bool greeted_ = false;
  bool from_member_ = false;
};
}  // namespace holdfast
