#include "gateway/http/http2_request_check.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>

#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::gateway {
namespace {
// The first two are required.
constexpr std::array<std::string_view, 4> kPseudoHeaders{":method", ":path", ":scheme",
                                                         ":authority"};
constexpr std::array<std::string_view, 5> kHttp1Headers{
    "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"};

bool Passes(int (*check)(const std::uint8_t*, std::size_t), std::string_view text) {
  return check(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()) != 0;
}

// The value is never shown, as it may be a secret.
Error BadHeader(std::string_view name, std::string_view why) {
  return {Code::kInvalidArgument, "the header " + Quoted(name) + " " + std::string(why)};
}
}  // namespace

Status Http2RequestCheck::OnHeader(std::string_view name, std::string_view value) {
  if (!Passes(nghttp2_check_header_value, value)) return BadHeader(name, "has a control character");
  if (name.starts_with(':')) return OnPseudoHeader(name, value);
  past_pseudo_headers_ = true;
  if (!Passes(nghttp2_check_header_name, name)) return BadHeader(name, "is no lower-case token");
  if (std::ranges::count(kHttp1Headers, name) > 0) return BadHeader(name, "is for HTTP/1 alone");
  if (name != "content-length") return {};
  if (body_left_ >= 0) return BadHeader(name, "is repeated");
  body_left_ = ParseInteger<std::int64_t>(value).value_or(-1);
  return body_left_ >= 0 ? Status() : BadHeader(name, "is not a size");
}

Status Http2RequestCheck::OnPseudoHeader(std::string_view name, std::string_view value) {
  const auto* known = std::ranges::find(kPseudoHeaders, name);
  if (known == kPseudoHeaders.end()) return BadHeader(name, "is unknown");
  if (past_pseudo_headers_) return BadHeader(name, "follows an ordinary one");
  const auto bit = static_cast<std::uint8_t>(1U << (known - kPseudoHeaders.begin()));
  if ((pseudo_headers_ & bit) != 0) return BadHeader(name, "is repeated");
  pseudo_headers_ |= bit;
  if (name == ":method" && !Passes(nghttp2_check_method, value)) {
    return BadHeader(name, "is no token");
  }
  if (name == ":path" && value != "*" &&
      (!value.starts_with('/') || !Passes(nghttp2_check_path, value))) {
    return BadHeader(name, "is no path");
  }
  return {};
}

Status Http2RequestCheck::OnHeadEnd() const {
  for (const unsigned index : {0U, 1U}) {
    if ((pseudo_headers_ & (1U << index)) == 0) {
      return BadHeader(kPseudoHeaders.at(index), "is missing");
    }
  }
  return {};
}

Status Http2RequestCheck::OnBody(std::size_t bytes) {
  if (body_left_ < 0) return {};
  body_left_ -= static_cast<std::int64_t>(bytes);
  return body_left_ >= 0 ? Status() : BadHeader("content-length", "states less than the body");
}

Status Http2RequestCheck::OnBodyEnd() const {
  return body_left_ <= 0 ? Status() : BadHeader("content-length", "states more than the body");
}
}  // namespace holdfast::gateway
