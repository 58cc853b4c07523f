#include "core/base/check.h"

#include <cstdio>
#include <cstdlib>

namespace holdfast {
void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "holdfast: internal error at %s:%d: %s does not hold\n", file, line,
               condition);
  std::abort();
}
}  // namespace holdfast
