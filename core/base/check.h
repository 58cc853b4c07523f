#pragma once

namespace holdfast {
[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);
}  // namespace holdfast

// Aborts, in every build, when an invariant of our own is broken. Bad input gets an Error instead.
#define HOLDFAST_CHECK(condition)                         \
  (__builtin_expect(static_cast<bool>(condition), 1) != 0 \
       ? static_cast<void>(0)                             \
       : ::holdfast::CheckFailed(#condition, __FILE__, __LINE__))
