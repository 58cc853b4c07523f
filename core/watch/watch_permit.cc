#include "core/watch/watch_permit.h"

#include "core/api/errors.h"

namespace holdfast {
bool MayRead(const Identity* identity, const KeyRange& range) {
  if (identity == nullptr) return false;
  if (identity->jailed && !KeyRange::WithPrefix(identity->jail()).Covers(range)) return false;
  return identity->root || identity->readable.Covers(range);
}

Status CheckRead(const Identity& identity, const KeyRange& range) {
  if (MayRead(&identity, range)) return {};
  HOLDFAST_TRY(identity.Check(Right::kRead, range));
  return errors::kPermissionDenied.Because("the keys are outside the caller's jail");
}

Status WatchPermit::Check() const {
  const Result<IdentityPtr> who = identity();
  HOLDFAST_TRY(who);
  if ((*who)->jail().size() != hidden) {
    return errors::kPermissionDenied.Because("the caller's jail has changed");
  }
  HOLDFAST_TRY(CheckRead(**who, range));
  return CheckSource();
}
}  // namespace holdfast
