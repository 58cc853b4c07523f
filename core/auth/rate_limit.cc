#include "core/auth/rate_limit.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"

namespace holdfast {
Status RateLimit::Charge(const Identity& who, Instant now) {
  if (who.quotas.rate == 0) return {};
  const Instant paid_until = std::max(paid_until_, now) + Duration(1s) / who.quotas.rate;
  if (paid_until > now + 1s) {
    return errors::kTooManyRequests.Because(
        fmt::format("tenant {} may make {} requests a second", Quoted(who.user), who.quotas.rate));
  }
  paid_until_ = paid_until;
  return {};
}
}  // namespace holdfast
