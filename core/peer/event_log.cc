#include "core/peer/event_log.h"

namespace holdfast {
namespace {
// Between two characters, since protobuf takes a string only if it is UTF-8.
void Cut(std::string& text) {
  if (text.size() <= EventLog::kMaxTextBytes) return;
  std::size_t size = EventLog::kMaxTextBytes;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  text.resize(size);
}
}  // namespace

void EventLog::Record(std::string_view kind, LogLevel level, const std::string& text) {
  Event event;
  event.set_incarnation(incarnation_);
  event.set_number(latest_ + 1);
  event.set_time(wall_time_().count());
  event.set_member(Raw(self_));
  event.set_name(name_);
  event.set_kind(std::string(kind));
  event.set_level(static_cast<std::uint32_t>(level));
  event.set_text(text);
  Add(event);
}

void EventLog::Announce(std::string_view kind, LogLevel level, const std::string& text) {
  log_.Write(level, text);
  Record(kind, level, text);
}

void EventLog::Add(const Event& event) {
  const Place place{event.time(), event.incarnation(), event.number()};
  if (by_time_.contains(place)) return;
  const bool link = event.kind() == event::kLink;
  std::set<Place>& kept = link ? link_events_ : other_events_;
  if (kept.size() >= (link ? kMaxLinkEvents : kMaxOtherEvents)) {
    if (place < *kept.begin()) return;
    arrivals_.erase(by_time_.extract(*kept.begin()).mapped());
    kept.erase(kept.begin());
  }
  kept.insert(place);
  by_time_[place] = ++latest_;
  Event& added = arrivals_[latest_] = event;
  for (std::string* text : {added.mutable_name(), added.mutable_kind(), added.mutable_text()})
    Cut(*text);
}
}  // namespace holdfast
