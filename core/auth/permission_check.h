#pragma once
#include <string_view>

#include "core/api/methods.h"
#include "core/auth/identity.h"

// The one place that says who may make which call. A member asks before it serves a call, and every
// member asks again when it applies one. Whose leases a caller may use depends on the state, so
// that rule is in core/state/store/lease_rules.h.
namespace holdfast {
// `request` is as the caller sent it, so without a jail's prefix. Every branch of a transaction
// is checked, at any depth, whether or not it would be taken.
Status Authorize(const Identity& who, Method method, std::string_view request);

// For one watch on a stream. `range` is as it is stored.
inline Status AuthorizeWatch(const Identity& who, const KeyRange& range) {
  return who.Check(Right::kRead, range);
}
}  // namespace holdfast
