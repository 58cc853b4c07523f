#pragma once
#include <cstdint>
#include <string_view>

#include "core/base/result.h"

namespace holdfast::gateway {
// Finds malformed requests (RFC 9113, 8.1.1). It stands in for nghttp2's check, which cannot be
// told to take any :authority, as gRPC's Go server does. etcd's Go clients put a URL, a socket's
// path or a list of endpoints there. After an error, the stream must be reset.
class Http2RequestCheck {
 public:
  Status OnHeader(std::string_view name, std::string_view value);
  Status OnHeadEnd() const;
  Status OnBody(std::size_t bytes);
  Status OnBodyEnd() const;

 private:
  Status OnPseudoHeader(std::string_view name, std::string_view value);

  std::int64_t body_left_ = -1;      // Negative without a content-length.
  std::uint8_t pseudo_headers_ = 0;  // A bit for each that has come.
  bool past_pseudo_headers_ = false;
};
}  // namespace holdfast::gateway
