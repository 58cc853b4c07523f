#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace holdfast::gateway {
// The limit on the request line and all headers together.
constexpr std::size_t kMaxHeadBytes = std::size_t{64} * 1024;

// The parts of a request's head that the gateway uses. Other headers are dropped.
enum class Field : std::uint8_t {
  kMethod,
  kTarget,
  kHost,
  kAccept,
  kAuthorization,
  kClientApiVersion,
  kContentEncoding,
  kContentLength,
  kContentType,
  kExpect,
  kFetchSite,
  kGrpcEncoding,
  kGrpcTimeout,
  kHasLeader,
  kIfMatch,
  kIfNoneMatch,
  kLastEventId,
  kMaxStale,
  kMinRevision,
  kOrigin,
  kToken,
  kTransferEncoding,
  kUpgrade,
  kWebSocketKey,
  kWebSocketProtocol,
  kWebSocketVersion,
  kCount,
};

// The head of a request, the same for every version of HTTP.
class RequestHead {
 public:
  // `name` is in lower case. Repeats of a list header are joined, and other repeats ignored.
  void Add(std::string_view name, std::string_view value);
  void Set(Field field, std::string_view value);
  void Clear();

  [[nodiscard]] bool Has(Field field) const { return span(field).present; }
  // Empty if it is absent.
  [[nodiscard]] std::string_view operator[](Field field) const {
    return {text_.data() + span(field).start, span(field).size};
  }
  [[nodiscard]] std::string_view method() const { return (*this)[Field::kMethod]; }
  [[nodiscard]] std::string_view path() const;
  [[nodiscard]] std::string_view query() const;
  // 0 if it is not known.
  [[nodiscard]] std::uint64_t content_length() const;
  [[nodiscard]] bool ExpectsContinue() const;

  bool http2 = false;
  bool http10 = false;

 private:
  struct Span {
    std::uint32_t start = 0;
    std::uint32_t size : 31 = 0;
    std::uint32_t present : 1 = 0;
  };
  [[nodiscard]] const Span& span(Field field) const {
    return spans_[static_cast<std::size_t>(field)];
  }

  std::string text_;
  std::array<Span, static_cast<std::size_t>(Field::kCount)> spans_{};
};
}  // namespace holdfast::gateway
