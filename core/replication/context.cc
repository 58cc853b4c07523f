#include "core/replication/context.h"

#include <fmt/core.h>

namespace holdfast {
std::string Context::NameOf(MemberId id) const {
  const MemberInfo* member = membership().Find(id);
  return member == nullptr || member->profile.name.empty() ? fmt::format("{:x}", Raw(id))
                                                           : Quoted(member->profile.name);
}

Duration Context::wall_time() const { return world.WallTime(now); }

void Context::Record(std::string_view kind, LogLevel level, const std::string& text) {
  peer::Event event;
  event.set_process(process);
  event.set_number(chronicle.latest() + 1);
  event.set_time(wall_time().count());
  event.set_member(Raw(self()));
  event.set_name(options.name);
  event.set_kind(std::string(kind));
  event.set_level(static_cast<std::uint32_t>(level));
  event.set_text(text);
  chronicle.Add(event);
}

void Context::Announce(std::string_view kind, LogLevel level, const std::string& text) {
  log().Write(level, text);
  Record(kind, level, text);
}

std::string Milliseconds(Duration duration) {
  return fmt::format("{:.{}f} ms", static_cast<double>(duration.count()) / 1000,
                     duration < 10ms ? 1 : 0);
}
}  // namespace holdfast
