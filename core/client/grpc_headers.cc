#include "core/client/grpc_headers.h"

#include <algorithm>
#include <cstdint>

#include "core/api/errors.h"
#include "core/base/text.h"

namespace holdfast::client {
namespace {
// As gRPC's specification has it, for a response that did not come from a gRPC server.
Code CodeOfHttpStatus(int status) {
  switch (status) {
    case 400:
      return Code::kInternal;
    case 401:
      return Code::kUnauthenticated;
    case 403:
      return Code::kPermissionDenied;
    case 404:
      return Code::kUnimplemented;
    case 429:
    case 502:
    case 503:
    case 504:
      return Code::kUnavailable;
    default:
      return Code::kUnknown;
  }
}
}  // namespace

std::string GrpcTimeout(Duration time) {
  constexpr std::int64_t kMaxNumber = 99'999'999;
  const std::int64_t milliseconds = std::chrono::ceil<std::chrono::milliseconds>(time).count();
  if (milliseconds > kMaxNumber) return std::to_string(std::min(time / 1s, kMaxNumber)) + "S";
  return std::to_string(std::max<std::int64_t>(milliseconds, 1)) + "m";
}

void ResponseHeaders::Add(std::string_view name, std::string_view value) {
  const auto decoded = [&] { return PercentDecoded(value).value_or(std::string(value)); };
  if (name == ":status") {
    http_status_ = ParseInteger<int>(value).value_or(0);
  } else if (name == "grpc-status") {
    const auto number = ParseInteger<std::uint8_t>(value).value_or(UINT8_MAX);
    code_ = number > static_cast<int>(Code::kUnauthenticated) ? Code::kUnknown : Code{number};
  } else if (name == "grpc-message") {
    message_ = decoded();
  } else if (name == "holdfast-detail") {
    detail_ = decoded();
  } else if (name == "holdfast-staleness-ms") {
    staleness_ = std::chrono::milliseconds(ParseInteger<std::uint32_t>(value).value_or(0));
  }
}

Status ResponseHeaders::status() const {
  if (!code_ && has_messages()) return Error(Code::kInternal, "the answer has no gRPC status");
  if (!code_) {
    return Error(CodeOfHttpStatus(http_status_),
                 "the server answered with HTTP status " + std::to_string(http_status_));
  }
  if (*code_ == Code::kOk) return {};
  // A deadline reads the same whether the client or the server's gRPC noticed it first.
  const bool own_words = message_.starts_with("etcdserver:") || message_.starts_with("holdfast:");
  if (*code_ == Code::kDeadlineExceeded && !own_words) return errors::kDeadlineExceeded;
  return Error(*code_, message_, detail_);
}
}  // namespace holdfast::client
