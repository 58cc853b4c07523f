#include "cli/import/importer.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "cli/common/console.h"
#include "cli/import/cut_over.h"
#include "core/api/errors.h"

namespace holdfast::cli::importing {
namespace {
constexpr Duration kStallLimit = 1min;
constexpr Duration kPollInterval = 1s;
constexpr Duration kMaintenanceInterval = 5s;
constexpr int kMaxCopiesInARow = 5;

class Importer {
 public:
  Importer(ClusterClient& source, ClusterClient& target, TargetWriter& writer,
           const Options& options)
      : mirror_(source, target, writer), writer_(writer), options_(options) {}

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
  // Makes every check that can refuse the import before it closes the target to writes.
  Status Start() {
    HOLDFAST_ASSIGN(const auto source_header, mirror_.source.ReadHeader());
    HOLDFAST_ASSIGN(const auto target_header, mirror_.target.ReadHeader());
    if (source_header.cluster_id() == target_header.cluster_id()) {
      return errors::kCannotImport.Because("--from and --endpoints name the same cluster");
    }
    HOLDFAST_ASSIGN(const std::optional<State> present, writer_.ReadState());
    if (!present && options_.cut_over) {
      return errors::kCannotImport.Because("no import is under way, so there is none to cut over");
    }
    if (present && present->follows() && !options_.follow && !options_.cut_over) {
      return UsageError(
          "this import was following its source; add --follow to go on, or "
          "--cut-over to end it");
    }
    HOLDFAST_TRY(ReadAccounts(mirror_.source));  // Only root may, and the import needs root.
    if (!options_.allow_open_target)
      HOLDFAST_TRY(CheckTargetIsGuarded(mirror_.source, mirror_.target));
    if (!present && !writer_.keeps_revisions() && !options_.allow_lower_revisions &&
        target_header.revision() < source_header.revision()) {
      return errors::kCannotImport.Because(
          fmt::format("revisions would go back from {} to {}; start the etcd from a snapshot that "
                      "was restored with --bump-revision, or add --allow-lower-revisions",
                      source_header.revision(), target_header.revision()));
    }
    return mirror_.Claim(present, options_.follow);
  }

  // Succeeds once the import has been cut over.
  Status Advance() {
    const Status refreshed = mirror_.Refresh();
    if (finishing_ && !refreshed.ok() && refreshed.error() == errors::kImportTakenOver) {
      // The answer to the last step was lost.
      HOLDFAST_ASSIGN(const std::optional<State> present, writer_.ReadState());
      if (!present) return {};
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
    HOLDFAST_ASSIGN(const Summary summary, cut_over_->Prepare());
    summary_ = summary;
    finishing_ = true;
    return mirror_.Finish();
  }

  Result<std::optional<Summary>> Conclude() {
    HOLDFAST_TRY(cut_over_->CheckNothingWasLeft());
    const auto head = mirror_.target.ReadHeader();
    summary_.revision = head.ok() ? head->revision() : mirror_.state().revision();
    return std::optional(summary_);
  }

  // Succeeds if the import should go on after this error.
  Status Recover(const Error& error) {
    if (error == errors::kCompacted) {
      if (++copies_in_a_row_ > kMaxCopiesInARow) {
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
    const bool give_up = Now() - stalled_since_ > kStallLimit || ++failures_ > kMaxFailures;
    if (!options_.follow && give_up) return error;
    if (mirror_.progress.Due("outage")) Complain(error.ToString() + "; trying again");
    std::this_thread::sleep_for(500ms);
    return {};
  }

  // Replays what has come within `timeout`.
  Status ReplayPending(ChangeStream& changes, Duration timeout) {
    auto taken = changes.Take(Mirror::kStepBytes, timeout);
    HOLDFAST_TRY(taken);
    return mirror_.Replay(std::move(taken).value());
  }

  Status CatchUp() {
    HOLDFAST_ASSIGN(const std::int64_t newest, mirror_.SourceRevision());
    ChangeStream changes(mirror_.source, mirror_.state().revision(), /*previous=*/false);
    Instant moved = Now();
    while (mirror_.state().revision() < newest) {
      const std::int64_t before = mirror_.state().revision();
      HOLDFAST_TRY(ReplayPending(changes, kPollInterval));
      if (mirror_.state().revision() > before) moved = Now();
      if (Now() - moved > kStallLimit) {
        return mirror_.source.Annotate(errors::kTimedOut.Because("its changes do not come"));
      }
      if (mirror_.progress.Due("catch up")) {
        Progress::Say(fmt::format("Replayed to revision {} of {}.", mirror_.state().revision(),
                                  std::max(newest, mirror_.state().revision())));
      }
    }
    copies_in_a_row_ = 0;
    return {};
  }

  // Following ends only with an error, such as another run taking over.
  Status Follow() {
    HOLDFAST_TRY(CatchUp());
    HOLDFAST_TRY(mirror_.SendAccounts());
    ChangeStream changes(mirror_.source, mirror_.state().revision(), /*previous=*/false);
    std::int64_t shown = 0;
    for (Instant next_poll, next_maintenance;;) {
      if (Now() >= next_maintenance) {
        HOLDFAST_TRY(SendNewLeases());
        HOLDFAST_TRY(CompactLikeTheSource());
        next_maintenance = Now() + kMaintenanceInterval;
      }
      if (Now() >= next_poll) {
        HOLDFAST_TRY(mirror_.Refresh());
        HOLDFAST_ASSIGN(const std::int64_t newest, mirror_.SourceRevision());
        const std::int64_t revision = mirror_.state().revision();
        if ((revision != shown || revision < newest) && mirror_.progress.Due("follow")) {
          Progress::Say(
              fmt::format("Following at revision {}, {} behind.", revision, newest - revision));
          shown = revision;
        }
        next_poll = Now() + kPollInterval;
      }
      HOLDFAST_TRY(ReplayPending(changes, kPollInterval));
    }
  }

  // The cut-over reads every lease afresh. This is for an import that is abandoned before it.
  Status SendNewLeases() {
    if (!mirror_.keeps_revisions()) return {};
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
      const Result<bool> available = mirror_.source.HasRevision(mark_->source, /*all_keys=*/false);
      HOLDFAST_TRY(available);
      if (*available) return {};
      etcdserverpb::CompactionRequest request;
      request.set_revision(mark_->target);
      const Status status = mirror_.target.Send(Method::kCompact, request);
      if (!status.ok() && status.error() != errors::kCompacted) return status;
    }
    HOLDFAST_ASSIGN(const auto head, mirror_.target.ReadHeader());
    mark_ = Mark{mirror_.state().revision(), head.revision()};
    return {};
  }

  // The revisions of both sides at one moment.
  struct Mark {
    std::int64_t source;
    std::int64_t target;
  };
  // An attempt can take steps and yet fail at the same place each time.
  static constexpr int kMaxFailures = 200;

  Mirror mirror_;
  TargetWriter& writer_;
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

Result<std::optional<Summary>> RunImport(ClusterClient& source, ClusterClient& target,
                                         TargetWriter& writer, const Options& options) {
  return Importer(source, target, writer, options).Run();
}
}  // namespace holdfast::cli::importing
