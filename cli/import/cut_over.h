#pragma once
#include <map>
#include <set>
#include <string>

#include "cli/import/change_stream.h"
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
  // Fails with kSourceInUse unless a lease's end made the change. If it is not to be replayed, that
  // lease must be about to end at the target too.
  Status CheckExpiry(const mvccpb::Event& change, bool replay);
  // Fails with kSourceInUse if the source has anything that the target has not been sent.
  Status CheckUntouched();

  Mirror& mirror_;
  const Options& options_;
  ChangeStream changes_;
  std::int64_t seen_;  // The last revision that was taken from changes_.
  std::set<std::string> expired_keys_;
  std::set<std::int64_t> ended_leases_;
  // What the target has been sent: users and roles, and the earliest end of each lease.
  Accounts accounts_;
  std::map<std::int64_t, Instant> deadlines_;
};
}  // namespace holdfast::cli::importing
