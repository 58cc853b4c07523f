#pragma once
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/grpc_frame.h"
#include "gateway/common/backend.h"

namespace holdfast::gateway {
// Splits a byte stream into messages. The input may be cut anywhere.
class Deframer {
 public:
  // `gzip` says that the sender declared that encoding.
  Deframer(const Backend& backend, bool gzip) : backend_(backend), buffer_(backend), gzip_(gzip) {}

  // Consumes `input` up to the end of the next message, or all of it if no message ends in it. A
  // message that is too large is refused from its length alone. After an error it must not be
  // called again.
  Result<std::optional<std::string>> Next(std::string_view& input);
  [[nodiscard]] bool mid_message() const { return prefix_size_ > 0; }

 private:
  const Backend& backend_;
  RequestBuffer buffer_;
  FramePrefix prefix_{};
  std::uint8_t prefix_size_ = 0;
  bool gzip_;
};

// Decompresses gzip, and fails as soon as the output passes `limit`.
Result<std::string> Gunzip(std::string_view compressed, std::size_t limit);
}  // namespace holdfast::gateway
