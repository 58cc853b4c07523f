#pragma once
#include "core/auth/identity.h"
#include "core/base/instant.h"

namespace holdfast {
// One tenant's use of its --rate at one member or proxy. It is a token bucket that holds a second's
// worth of requests.
class RateLimit {
 public:
  // Counts one request, or fails with errors::kTooManyRequests and counts nothing.
  Status Charge(const Identity& who, Instant now);

 private:
  Instant paid_until_;  // The requests so far have used up the rate until then.
};
}  // namespace holdfast
