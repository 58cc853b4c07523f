#include "core/base/check.h"

#include <cstdio>
#include <cstdlib>

namespace holdfast {
namespace {
void (*failure_hook)() = nullptr;
}  // namespace

void SetCheckFailureHook(void (*hook)()) { failure_hook = hook; }

void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "holdfast: internal error at %s:%d: %s does not hold\n", file, line,
               condition);
  if (failure_hook != nullptr) failure_hook();
  std::abort();
}
}  // namespace holdfast
