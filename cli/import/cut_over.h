#pragma once
#include <set>
#include <string>

#include "cli/import/changes.h"
#include "cli/import/compare.h"
#include "cli/import/importer.h"

namespace holdfast::cli::importing {
// One attempt to end an import that has caught up. From its start the source's clients must be
// gone. Their leases may still run out there, and that is followed.
class CutOver {
 public:
  CutOver(Mirror& mirror, const Options& options);

  // Compares both sides, and leaves nothing to do but Mirror::Finish. Fails with kSourceInUse if a
  // client writes to the source meanwhile.
  Result<Summary> Prepare();
  // After the finish: fails if a write has reached the source since Prepare.
  Status CheckNothingWasLeft();

 private:
  Status CompareKeysAndAccounts(Summary& summary);
  Status MoveLeases(Summary& summary);
  Status CheckRevisionHolds();
  // Takes the source's changes up to its present revision, and replays them if `replay`.
  Status Drain(bool replay);

  Mirror& mirror_;
  const Options& options_;
  Changes changes_;
  std::int64_t seen_;  // The last revision that was taken from changes_.
  std::set<std::string> expired_keys_;
};
}  // namespace holdfast::cli::importing
