#pragma once
#include <map>
#include <optional>

#include "core/api/history/history.pb.h"
#include "core/state/store/store.h"

// What a revert or a load would do. Finding that takes a look at every key, which is too much for
// one log entry. So the proposer does it, in slices, and puts the sums into the command. Applying
// it then looks only at the keys that have changed since.
namespace holdfast {
// The keys that the caller means, as they are stored.
KeyRange LocateKeys(const Identity& who, const std::string& key, bool prefix);

// A request whose conditions hold.
struct RewriteTarget {
  KeyRange range;  // As it is stored. For a load, from its first key to its last.
  Rewrite rewrite;
  const Access::NamedTenant* tenant = nullptr;  // Whose quotas apply.
};

// Fails with errors::kDeletionUnfinished while the index is not exact in the range.
Result<RewriteTarget> ResolveRewrite(const Store& store, const Identity& who,
                                     const holdfastpb::RewriteRequest& request);

inline std::int64_t ChangesIn(const holdfastpb::RewriteCounts& counts) {
  return counts.created() + counts.updated() + counts.deleted();
}

// Adds an edit to the plan's sums, or with a `sign` of -1 takes it out.
void Tally(holdfastpb::RewritePlan& plan, const Rewrite& rewrite, const KeyEdit& edit, int sign);

// Whether `who` may put a key back on the lease. Its id may have gone to another user since.
Status CheckLeaseToReturnTo(const Store& store, const Identity& who, LeaseId id);

// Whether the limits, the alarms and the tenant's quotas allow it. `quota` is the cluster's.
Status CheckPlan(const Store& store, const Identity& who, const RewriteTarget& target,
                 const holdfastpb::RewritePlan& plan, std::int64_t quota);

// Makes a plan, in slices. The range's history must stay pinned.
class RewritePlanner {
 public:
  // Plans as of `revision`.
  RewritePlanner(RewriteTarget target, Revision revision);

  // Does a slice, and returns whether the plan is complete. `visit` sees the edits in key order.
  bool Step(const Store& store, const Identity& who, Rewrite::Visit visit);
  // Begins to bring a complete plan up to the store's revision, which takes further steps. These
  // visit nothing.
  void CatchUp(const Store& store);

  [[nodiscard]] const KeyRange& range() const { return range_; }
  [[nodiscard]] const Rewrite& rewrite() const { return rewrite_; }
  [[nodiscard]] holdfastpb::RewritePlan plan() const;

 private:
  void Add(const Store& store, const Identity& who, const KeyEdit& edit);
  std::optional<std::string> StepChanged(const Store& store, const Identity& who);

  KeyRange range_;
  Rewrite rewrite_;
  KeyRange rest_;
  std::optional<Revision> behind_;  // While it catches up: the revision of the sums so far.
  absl::btree_set<LeaseId> ended_;
  holdfastpb::RewritePlan plan_;
};
}  // namespace holdfast
