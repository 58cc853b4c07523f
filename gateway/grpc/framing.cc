#include "gateway/grpc/framing.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

namespace holdfast::gateway {
Result<std::optional<std::string>> Deframer::Next(std::string_view& input) {
  const std::size_t copied =
      input.copy(prefix_.data() + prefix_size_, prefix_.size() - prefix_size_);
  input.remove_prefix(copied);
  prefix_size_ += copied;
  if (prefix_size_ < prefix_.size()) return std::optional<std::string>();

  const std::size_t size = MessageSizeOf({prefix_.data(), prefix_.size()});
  const bool compressed = prefix_[0] == 1;
  if (!compressed && prefix_[0] != 0) {
    return Error(Code::kInternal, "grpc: a message starts with a flag that is neither 0 nor 1");
  }
  if (compressed && !gzip_) {
    return Error(Code::kInternal, "grpc: compressed flag set with identity or empty encoding");
  }
  const std::size_t limit = backend_.max_message_bytes();
  if (size > limit) return MessageTooLarge(size, limit);

  const std::string_view part = input.substr(0, size - buffer_.size());
  input.remove_prefix(part.size());
  HOLDFAST_TRY(buffer_.Append(part, size));
  if (buffer_.size() < size) return std::optional<std::string>();
  prefix_size_ = 0;
  if (!compressed) return std::optional(buffer_.Take());
  Result<std::string> message = Gunzip(buffer_.Take(), limit);
  HOLDFAST_TRY(message);
  return std::optional(std::move(*message));
}

Result<std::string> Gunzip(std::string_view compressed, std::size_t limit) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  HOLDFAST_CHECK(inflateInit2(&stream, kGzipWindow) == Z_OK);
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.avail_in = static_cast<uInt>(compressed.size());
  std::string out;
  int result = Z_OK;
  while (result == Z_OK && out.size() <= limit) {
    char piece[16384];
    stream.next_out = reinterpret_cast<Bytef*>(piece);
    stream.avail_out = sizeof piece;
    result = inflate(&stream, Z_NO_FLUSH);
    out.append(piece, sizeof piece - stream.avail_out);
    // A gzip file may be several, end to end.
    if (result == Z_STREAM_END && stream.avail_in > 0) result = inflateReset(&stream);
  }
  inflateEnd(&stream);
  if (out.size() > limit) {
    return Error(Code::kResourceExhausted,
                 "grpc: received message after decompression larger than max (" +
                     std::to_string(limit) + ")");
  }
  if (result != Z_STREAM_END) {
    return Error(Code::kInternal, "grpc: failed to decompress the received message");
  }
  return out;
}
}  // namespace holdfast::gateway
