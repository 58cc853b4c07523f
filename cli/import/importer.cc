#include "cli/import/importer.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "cli/common/console.h"
#include "cli/import/cut_over.h"
#include "cli/import/target_check.h"
#include "core/api/errors.h"
#include "core/api/import_errors.h"

namespace holdfast::cli::importing {
namespace {
constexpr Duration kPatience = 1min;
constexpr Duration kLookInterval = 1s;
constexpr Duration kChoreInterval = 5s;
constexpr int kMostCopiesInARow = 5;

class Importer {
 public:
  Importer(Side& source, Side& target, Target& steps, const Options& options)
      : mirror_(source, target, steps), steps_(steps), options_(options) {}

  Result<std::optional<Summary>> Run() {
    HOLDFAST_TRY(Start());
    for (;;) {
      const Status status = Advance();
      if (status.ok()) return Conclude();
      const Error& error = status.error();
      if (error == errors::kImportTakenOver && options_.follow) return std::optional<Summary>();
      HOLDFAST_TRY(Recover(error));
    }
  }

 private:
  // All that can be refused is, before the target is closed to writes.
  Status Start() {
    const auto theirs = mirror_.source.Head();
    HOLDFAST_TRY(theirs);
    const auto ours = mirror_.target.Head();
    HOLDFAST_TRY(ours);
    if (theirs->cluster_id() == ours->cluster_id()) {
      return errors::kCannotImport.Because("--from and --endpoints name the same cluster");
    }
    const Result<std::optional<State>> present = steps_.Look();
    HOLDFAST_TRY(present);
    if (!*present && options_.cut_over) {
      return errors::kCannotImport.Because("no import is under way, so there is none to cut over");
    }
    if (*present && (*present)->follows() && !options_.follow && !options_.cut_over) {
      return UsageError(
          "this import was following its source; add --follow to go on, or "
          "--cut-over to end it");
    }
    HOLDFAST_TRY(ReadAccounts(mirror_.source));  // Only root may, and the import needs root.
    if (!options_.allow_open_target)
      HOLDFAST_TRY(CheckTargetIsGuarded(mirror_.source, mirror_.target));
    if (!*present && !steps_.exact() && !options_.allow_lower_revisions &&
        ours->revision() < theirs->revision()) {
      return errors::kCannotImport.Because(
          fmt::format("revisions would go back from {} to {}; start the etcd from a snapshot that "
                      "was restored with --bump-revision, or add --allow-lower-revisions",
                      theirs->revision(), ours->revision()));
    }
    return mirror_.Claim(*present, options_.follow);
  }

  // Succeeds once the import has been cut over.
  Status Advance() {
    const Status refreshed = mirror_.Refresh();
    if (finishing_ && !refreshed.ok() && refreshed.error() == errors::kImportTakenOver) {
      // The answer to the last step was lost.
      const Result<std::optional<State>> present = steps_.Look();
      HOLDFAST_TRY(present);
      if (!*present) return {};
    }
    HOLDFAST_TRY(refreshed);
    if (copy_again_) {
      HOLDFAST_TRY(mirror_.BeginCopy(options_.follow));
      copy_again_ = false;
      HOLDFAST_TRY(mirror_.Refresh());
    }
    HOLDFAST_TRY(SendNewLeases());
    HOLDFAST_TRY(mirror_.CopyKeys());
    HOLDFAST_TRY(SendNewLeases());
    HOLDFAST_TRY(options_.follow ? Follow() : CatchUp());
    cut_over_.emplace(mirror_, options_);
    const Result<Summary> summary = cut_over_->Prepare();
    HOLDFAST_TRY(summary);
    summary_ = *summary;
    finishing_ = true;
    return mirror_.Finish();
  }

  Result<std::optional<Summary>> Conclude() {
    HOLDFAST_TRY(cut_over_->CheckNothingWasLeft());
    const auto head = mirror_.target.Head();
    summary_.revision = head.ok() ? head->revision() : mirror_.state().revision();
    return std::optional(summary_);
  }

  // Succeeds if it is worth going on.
  Status Recover(const Error& error) {
    if (error == errors::kCompacted) {
      if (++copies_in_a_row_ > kMostCopiesInARow) {
        return errors::kCannotImport.Because(
            "the source compacts its history faster than it can be copied; have it keep more");
      }
      Progress::Say("The source has compacted what is still needed. Copying it afresh.");
      copy_again_ = true;
      return {};
    }
    if (!IsOutage(error) && error != errors::kImportOutOfStep) return error;
    if (std::exchange(steps_seen_, mirror_.steps_taken()) != mirror_.steps_taken()) {
      stalled_since_ = Now();
    }
    const bool hopeless = Now() - stalled_since_ > kPatience || ++failures_ > kMostFailures;
    if (!options_.follow && hopeless) return error;
    if (mirror_.progress.Due("outage")) Complain(error.ToString() + "; trying again");
    std::this_thread::sleep_for(500ms);
    return {};
  }

  // Replays what has come within `patience`.
  Status Relay(Changes& changes, Duration patience) {
    auto taken = changes.Take(Mirror::kStepBytes, patience);
    HOLDFAST_TRY(taken);
    return mirror_.Replay(std::move(taken).value());
  }

  Status CatchUp() {
    const Result<std::int64_t> newest = mirror_.SourceRevision();
    HOLDFAST_TRY(newest);
    Changes changes(mirror_.source, mirror_.state().revision(), /*previous=*/false);
    Instant moved = Now();
    while (mirror_.state().revision() < *newest) {
      const std::int64_t before = mirror_.state().revision();
      HOLDFAST_TRY(Relay(changes, kLookInterval));
      if (mirror_.state().revision() > before) moved = Now();
      if (Now() - moved > kPatience) {
        return mirror_.source.Blame(errors::kTimedOut.Because("its changes do not come"));
      }
      if (mirror_.progress.Due("catch up")) {
        Progress::Say(fmt::format("Replayed to revision {} of {}.", mirror_.state().revision(),
                                  std::max(*newest, mirror_.state().revision())));
      }
    }
    copies_in_a_row_ = 0;
    return {};
  }

  // It ends only by failing.
  Status Follow() {
    HOLDFAST_TRY(CatchUp());
    HOLDFAST_TRY(mirror_.SendAccounts());
    Changes changes(mirror_.source, mirror_.state().revision(), /*previous=*/false);
    std::int64_t shown = 0;
    for (Instant look, chores;;) {
      if (Now() >= chores) {
        HOLDFAST_TRY(SendNewLeases());
        HOLDFAST_TRY(CompactLikeTheSource());
        chores = Now() + kChoreInterval;
      }
      if (Now() >= look) {
        HOLDFAST_TRY(mirror_.Refresh());
        const Result<std::int64_t> newest = mirror_.SourceRevision();
        HOLDFAST_TRY(newest);
        const std::int64_t revision = mirror_.state().revision();
        if ((revision != shown || revision < *newest) && mirror_.progress.Due("follow")) {
          Progress::Say(
              fmt::format("Following at revision {}, {} behind.", revision, *newest - revision));
          shown = revision;
        }
        look = Now() + kLookInterval;
      }
      HOLDFAST_TRY(Relay(changes, kLookInterval));
    }
  }

  // The cut-over reads every lease afresh. This is for an import that is abandoned before it.
  Status SendNewLeases() {
    if (!mirror_.exact()) return {};
    auto all = ListLeases(mirror_.source);
    HOLDFAST_TRY(all);
    std::vector<std::int64_t> unsent;
    std::ranges::set_difference(*all, leases_sent_, std::back_inserter(unsent));
    auto leases = ReadLeases(mirror_.source, unsent, /*with_keys=*/false);
    HOLDFAST_TRY(leases);
    HOLDFAST_TRY(mirror_.SendLeases(std::move(leases).value(), *all));
    leases_sent_ = std::move(all).value();
    return {};
  }

  // Whatever compacts the source, such as Kubernetes, does not yet reach the target. So once the
  // source has forgotten a revision that both had, the target does too.
  Status CompactLikeTheSource() {
    if (mark_) {
      const Result<bool> remembered = mirror_.source.Remembers(mark_->source, /*all_keys=*/false);
      HOLDFAST_TRY(remembered);
      if (*remembered) return {};
      etcdserverpb::CompactionRequest request;
      request.set_revision(mark_->target);
      const Status status = mirror_.target.Tell(Method::kCompact, request);
      if (!status.ok() && status.error() != errors::kCompacted) return status;
    }
    const auto head = mirror_.target.Head();
    HOLDFAST_TRY(head);
    mark_ = Mark{mirror_.state().revision(), head->revision()};
    return {};
  }

  // The revisions of both sides at one moment.
  struct Mark {
    std::int64_t source;
    std::int64_t target;
  };
  // An attempt can take steps and yet fail at the same place each time.
  static constexpr int kMostFailures = 200;

  Mirror mirror_;
  Target& steps_;
  const Options& options_;
  bool copy_again_ = false;
  int copies_in_a_row_ = 0;
  int failures_ = 0;
  std::uint64_t steps_seen_ = 0;
  Instant stalled_since_ = Now();
  std::vector<std::int64_t> leases_sent_;
  std::optional<Mark> mark_;
  std::optional<CutOver> cut_over_;
  Summary summary_;
  bool finishing_ = false;
};
}  // namespace

Result<std::optional<Summary>> RunImport(Side& source, Side& target, Target& steps,
                                         const Options& options) {
  return Importer(source, target, steps, options).Run();
}
}  // namespace holdfast::cli::importing
