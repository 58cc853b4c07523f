#pragma once
#include <functional>
#include <memory>

#include "core/api/history.h"
#include "core/api/key_range.h"
#include "core/api/service.h"
#include "core/api/wire.h"
#include "core/auth/identity.h"
#include "core/auth/principal.h"

namespace holdfast {
// A caller whose credentials have been checked.
struct Caller {
  Principal principal;
  IdentityPtr identity;
  // After this the credentials open no new call. Streams that are open go on.
  ClusterTime expires = ClusterTime::max();
};

using CallerPtr = std::shared_ptr<const Caller>;

// The state and its callers, as the code that serves streams sees them.
class StateView {
 public:
  virtual ~StateView() = default;

  // The same object for the member's whole life, whatever snapshots are loaded.
  [[nodiscard]] virtual const History& history() const = 0;
  // The oldest revision at which all of `range` can be read. A tenant's compaction raises it above
  // history().compacted(), and leaves holes in what Read gives of that tenant's keys below it.
  [[nodiscard]] virtual Revision compacted(const KeyRange& range) const = 0;
  // Visits the live records of `range` in key order, until `visit` returns false. `at` must lie
  // between compacted(range) and the history's revision.
  virtual void Scan(const KeyRange& range, Revision at,
                    const std::function<bool(const Record&)>& visit) const = 0;
  // Ask after Scan or the history's Read: if it is true, what they gave is incomplete.
  [[nodiscard]] virtual bool damaged() const { return false; }
  [[nodiscard]] virtual wire::Header header() const = 0;
  [[nodiscard]] virtual bool auth_enabled() const = 0;

  // `done` runs once, now or later: a password is hashed elsewhere, and a refusal is confirmed by a
  // ReadIndex. The identity is current when it runs. While auth is off everybody gets root's
  // rights.
  virtual void Identify(std::shared_ptr<const Credentials> credentials,
                        std::function<void(Result<CallerPtr>)> done) = 0;
  // What a caller may do now, or why it is no longer known. Cheap.
  [[nodiscard]] virtual Result<IdentityPtr> Recheck(const Principal& principal) const = 0;
};
}  // namespace holdfast
