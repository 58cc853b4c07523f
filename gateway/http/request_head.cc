#include "gateway/http/request_head.h"

#include <vector>

#include "core/base/text.h"

namespace holdfast::gateway {
namespace {
using enum Field;

struct KnownHeader {
  std::string_view name;
  Field field;
};

constexpr std::size_t kLongestName = 32;

// The headers are indexed by the length of their name, which leaves one or two to compare.
const std::array<std::vector<KnownHeader>, kLongestName>& KnownHeaders() {
  static const auto table = [] {
    std::array<std::vector<KnownHeader>, kLongestName> by_length;
    for (const KnownHeader& known : std::initializer_list<KnownHeader>{
             {":method", kMethod},
             {":path", kTarget},
             {":authority", kHost},
             {"host", kHost},
             {"accept", kAccept},
             {"authorization", kAuthorization},
             {"client-api-version", kClientApiVersion},
             {"content-encoding", kContentEncoding},
             {"content-length", kContentLength},
             {"content-type", kContentType},
             {"expect", kExpect},
             {"grpc-encoding", kGrpcEncoding},
             {"grpc-metadata-hasleader", kHasLeader},
             {"grpc-metadata-token", kToken},
             {"grpc-timeout", kGrpcTimeout},
             {"hasleader", kHasLeader},
             {"holdfast-max-stale", kMaxStale},
             {"holdfast-min-revision", kMinRevision},
             {"if-match", kIfMatch},
             {"if-none-match", kIfNoneMatch},
             {"last-event-id", kLastEventId},
             {"origin", kOrigin},
             {"sec-fetch-site", kFetchSite},
             {"sec-websocket-key", kWebSocketKey},
             {"sec-websocket-protocol", kWebSocketProtocol},
             {"sec-websocket-version", kWebSocketVersion},
             {"token", kToken},
             {"transfer-encoding", kTransferEncoding},
             {"upgrade", kUpgrade},
         }) {
      by_length.at(known.name.size()).push_back(known);
    }
    return by_length;
  }();
  return table;
}

bool IsList(Field field) {
  return field == kAccept || field == kIfMatch || field == kIfNoneMatch || field == kOrigin ||
         field == kTransferEncoding || field == kWebSocketProtocol;
}
}  // namespace

void RequestHead::Add(std::string_view name, std::string_view value) {
  if (name.size() >= kLongestName) return;
  for (const KnownHeader& known : KnownHeaders()[name.size()]) {
    if (known.name != name) continue;
    if (!Has(known.field)) return Set(known.field, value);
    if (!IsList(known.field)) return;
    // The old value is erased, or many repeats would take quadratic space.
    const Span old = span(known.field);
    const std::string joined = std::string((*this)[known.field]).append(", ").append(value);
    text_.erase(old.start, old.size);
    for (Span& other : spans_) {
      if (other.start > old.start) other.start -= old.size;
    }
    return Set(known.field, joined);
  }
}

void RequestHead::Set(Field field, std::string_view value) {
  constexpr std::size_t kUsualBytes = 160;
  if (text_.empty()) text_.reserve(kUsualBytes);
  spans_[static_cast<std::size_t>(field)] = {static_cast<std::uint32_t>(text_.size()),
                                             static_cast<std::uint32_t>(value.size()), 1};
  text_.append(value);
}

void RequestHead::Clear() {
  constexpr std::size_t kKeptBytes = 1024;
  text_.clear();
  if (text_.capacity() > kKeptBytes) text_.shrink_to_fit();
  spans_ = {};
}

std::string_view RequestHead::path() const {
  const std::string_view target = (*this)[kTarget];
  return target.substr(0, target.find('?'));
}

std::string_view RequestHead::query() const {
  const std::string_view target = (*this)[kTarget];
  const std::size_t mark = target.find('?');
  return mark == std::string_view::npos ? std::string_view() : target.substr(mark + 1);
}

std::uint64_t RequestHead::content_length() const {
  return ParseInteger<std::uint64_t>((*this)[kContentLength]).value_or(0);
}

bool RequestHead::ExpectsContinue() const {
  return EqualsIgnoringCase((*this)[kExpect], "100-continue");
}
}  // namespace holdfast::gateway
