#include "gateway/http/response_body.h"

namespace holdfast::gateway {
namespace {
constexpr std::size_t kMaxWholeBytes = std::size_t{512} * 1024;
constexpr std::size_t kChunkBytes = std::size_t{64} * 1024;
}  // namespace

bool ResponseBody::full() const { return text_.size() >= (begun_ ? kChunkBytes : kMaxWholeBytes); }

void ResponseBody::Flush() {
  if (!full()) return;
  if (!std::exchange(begun_, true)) exchange_.Begin(type_);
  exchange_.Write({SharedBytes(std::exchange(text_, {}))});
  text_.reserve(2 * kChunkBytes);
}

void ResponseBody::End() {
  // Moved out, as an HTTP/1 responder lives until its connection's next request.
  const std::string rest = std::move(text_);
  text_.clear();
  if (!begun_) return exchange_.Respond(200, type_, rest);
  exchange_.Write({rest});
  exchange_.End({});
}

void ResponseBody::EndWithError(std::string_view error) {
  // The unsent text may be the end of the JSON.
  text_.assign("\n").append(error);
  End();
}
}  // namespace holdfast::gateway
