#include "core/member/context.h"

#include <fmt/core.h>

namespace holdfast {
std::string Context::NameOf(MemberId id) const {
  const MemberInfo* member = membership().Find(id);
  return member == nullptr || member->profile.name.empty() ? fmt::format("{:x}", Raw(id))
                                                           : Quoted(member->profile.name);
}

std::string Milliseconds(Duration duration) {
  return fmt::format("{:.{}f} ms", static_cast<double>(duration.count()) / 1000,
                     duration < 10ms ? 1 : 0);
}
}  // namespace holdfast
