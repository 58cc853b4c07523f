#pragma once
#include <string>
#include <vector>

#include "cli/import/accounts.h"
#include "cli/import/target.h"

namespace holdfast::cli::importing {
// Lines on standard error: each new stage at once, and within one stage at most one in two seconds.
class Progress {
 public:
  [[nodiscard]] bool Due(std::string_view stage);
  static void Say(const std::string& line);

 private:
  std::string_view stage_;
  Instant next_;
};

// The operations with which one run of the importer copies the source to the target. It tracks
// the import's state; after any failure, Refresh before going on.
class Mirror {
 public:
  static constexpr std::size_t kStepBytes = 960 << 10;

  Mirror(ClusterClient& from, ClusterClient& into, TargetWriter& writer);

  // Begins an import, or takes over the one that `present` describes.
  Status Claim(const std::optional<State>& present, bool follows);
  // Fails with errors::kImportTakenOver if the import is no longer this run's.
  Status Refresh();
  // Drops any unfinished copy, and starts one of the source as it is now.
  Status BeginCopy(bool follows);
  // Goes on with the copy, if one is unfinished. Fails with errors::kCompacted if it is too late.
  Status CopyKeys();
  // The source's revision. Fails if the source cannot be the one that was copied.
  Result<std::int64_t> SourceRevision();
  Status Replay(std::vector<mvccpb::Event> changes);
  // Sends `leases`, and has the target drop the ones that are not among `all`, which is sorted.
  Status SendLeases(std::vector<LeaseInfo> leases, const std::vector<std::int64_t>& all);
  // Copies users, passwords and roles, and returns those that it read from the source.
  Result<Accounts> SendAccounts();
  Status Finish();

  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] Imported imported() const;
  [[nodiscard]] bool keeps_revisions() const { return writer_.keeps_revisions(); }
  // Rises with every step that the target takes.
  [[nodiscard]] std::uint64_t steps_taken() const { return steps_taken_; }

  ClusterClient& source;
  ClusterClient& target;
  Progress progress;

 private:
  Status Take(Step& step);
  Result<std::int64_t> ChooseBase(std::int64_t newest);

  TargetWriter& writer_;
  std::uint64_t run_;
  State state_;
  std::uint64_t steps_taken_ = 0;
};
}  // namespace holdfast::cli::importing
