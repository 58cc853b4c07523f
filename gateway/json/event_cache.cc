#include "gateway/json/event_cache.h"

#include <deque>

namespace holdfast::gateway {
// It goes by content, so that it also serves watches that get their events separately, as all do
// in front of etcd, and can never show one watcher what was meant for another.
std::shared_ptr<const EncodedEvents> EncodeOnce(
    EventFormat format, std::string_view source,
    const std::function<std::shared_ptr<const EncodedEvents>()>& encode) {
  constexpr std::size_t kMaxEntries = 128;
  constexpr std::size_t kMaxBytes = std::size_t{8} << 20;
  struct Entry {
    [[nodiscard]] std::size_t bytes() const { return source.size() + encoded->text.size(); }

    EventFormat format;
    std::string source;
    std::shared_ptr<const EncodedEvents> encoded;
  };
  thread_local std::deque<Entry> entries;  // The newest first.
  thread_local std::size_t bytes = 0;

  for (const Entry& entry : entries) {
    if (entry.format == format && entry.source == source) return entry.encoded;
  }
  std::shared_ptr<const EncodedEvents> encoded = encode();
  if (!encoded) return nullptr;
  entries.push_front({format, std::string(source), encoded});
  bytes += entries.front().bytes();
  for (; entries.size() > (bytes > kMaxBytes ? 1 : kMaxEntries); entries.pop_back()) {
    bytes -= entries.back().bytes();
  }
  return encoded;
}
}  // namespace holdfast::gateway
