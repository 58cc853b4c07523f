#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/bytes.h"

namespace holdfast::gateway {
enum class EventFormat : std::uint8_t { kV1, kV2, kV3 };

// The JSON of some watch events, for all of their watchers to share.
struct EncodedEvents {
  // For a format that sends each event by itself.
  struct Event {
    std::int64_t revision;
    std::size_t end;  // In `text`.
  };

  SharedBytes text;
  std::vector<Event> events;
};

// Returns what `encode` makes of `source`, and calls it only if this thread has not lately encoded
// the same bytes in that format. Null, from either, means that they are malformed. A thread keeps
// 128 results or 8 MiB, but always the last.
std::shared_ptr<const EncodedEvents> EncodeOnce(
    EventFormat format, std::string_view source,
    const std::function<std::shared_ptr<const EncodedEvents>()>& encode);
}  // namespace holdfast::gateway
