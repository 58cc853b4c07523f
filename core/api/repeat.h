#pragma once
#include <cstdint>
#include <string_view>

#include "core/api/methods.h"

namespace holdfast {
// What sending a call a second time would do.
enum class Repeat : std::uint8_t {
  kHarmless,   // It changes nothing, or nothing more.
  kWithStamp,  // It writes, and a session makes that happen once.
  kNever,      // It changes the cluster outside any session.
};
inline Repeat RepeatOf(Method method, std::string_view request) {
  return static_cast<Repeat>(IdempotencyOf(method, request));
}
}  // namespace holdfast
