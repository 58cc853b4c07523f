#include "cli/import/cut_over.h"

#include <fmt/core.h>

#include <thread>

#include "core/api/errors.h"
#include "core/base/logger.h"

namespace holdfast::cli::importing {
CutOver::CutOver(Mirror& mirror, const Options& options)
    : mirror_(mirror),
      options_(options),
      changes_(mirror.source, mirror.state().revision(), /*previous=*/true),
      seen_(mirror.state().revision()) {}

// An unlock and a revoke delete leased keys too, and in the history look just like an expiry.
Status CutOver::CheckExpiry(const mvccpb::Event& change, bool replay) {
  const auto written = [&] {
    return kSourceInUse.Because(fmt::format("key {} changed at revision {}",
                                            Quoted(change.kv().key()), change.kv().mod_revision()));
  };
  const std::int64_t lease = change.prev_kv().lease();
  if (change.type() != mvccpb::Event::DELETE || lease == 0) return written();
  if (!ended_leases_.contains(lease)) {
    HOLDFAST_ASSIGN(const auto alive, ReadLeases(mirror_.source, {lease}, /*with_keys=*/false));
    if (!alive.empty()) return written();
    ended_leases_.insert(lease);
  }
  const auto deadline = deadlines_.find(lease);
  const bool due = deadline != deadlines_.end() && deadline->second <= Now() + 1s;
  return replay || due ? Status() : written();
}

Status CutOver::Drain(bool replay) {
  HOLDFAST_ASSIGN(const std::int64_t newest, mirror_.SourceRevision());
  while (seen_ < newest) {
    auto changes = changes_.Take(Mirror::kStepBytes, mirror_.source.session().options.timeout);
    HOLDFAST_TRY(changes);
    if (changes->empty())
      return mirror_.source.Annotate(errors::kTimedOut.Because("no change came"));
    for (const mvccpb::Event& change : *changes) {
      seen_ = change.kv().mod_revision();
      HOLDFAST_TRY(CheckExpiry(change, replay));
      expired_keys_.insert(change.kv().key());
    }
    if (replay) HOLDFAST_TRY(mirror_.Replay(std::move(changes).value()));
  }
  return {};
}

// Grants of leases and changes to users raise no revision, so they are looked for apart.
Status CutOver::CheckUntouched() {
  HOLDFAST_ASSIGN(const Accounts accounts, ReadAccounts(mirror_.source));
  if (accounts != accounts_) return kSourceInUse.Because("its users or roles changed");
  HOLDFAST_ASSIGN(const auto leases, ListLeases(mirror_.source));
  for (const std::int64_t id : leases) {
    if (deadlines_.contains(id)) continue;
    return kSourceInUse.Because(fmt::format("lease {} was granted", LeaseText(id)));
  }
  return Drain(/*replay=*/false);
}

Status CutOver::CompareKeysAndAccounts(Summary& summary) {
  Differences differences;
  const auto progress = [this](std::int64_t done, std::int64_t total) {
    if (mirror_.progress.Due("compare") || done == total) {
      Progress::Say(fmt::format("Compared {} of {} keys.", done, total));
    }
  };
  const Result<std::int64_t> keys = CompareKeys(mirror_.source, seen_, mirror_.target,
                                                mirror_.keeps_revisions(), differences, progress);
  // The changes since then may still be there, so this is no reason to copy again.
  if (!keys.ok() && keys.error() == errors::kCompacted) return errors::kImportOutOfStep;
  HOLDFAST_TRY(keys);
  HOLDFAST_ASSIGN(const Accounts wanted, mirror_.SendAccounts());
  HOLDFAST_ASSIGN(const Accounts held, ReadAccounts(mirror_.target));
  CompareAccounts(wanted, held, mirror_.imported(), differences);
  accounts_ = wanted;
  summary.keys = *keys;
  summary.users = wanted.users.size();
  summary.roles = wanted.roles.size();
  return differences.Check();
}

Status CutOver::MoveLeases(Summary& summary) {
  const bool with_keys = !mirror_.keeps_revisions();  // Otherwise the keys name their leases.
  HOLDFAST_ASSIGN(const auto listed, ListLeases(mirror_.source));
  HOLDFAST_ASSIGN(auto wanted, ReadLeases(mirror_.source, listed, with_keys));
  // After this, a lease that was not found has no keys left at the target either.
  HOLDFAST_TRY(Drain(/*replay=*/true));
  std::vector<std::int64_t> live;
  for (LeaseInfo& lease : wanted) {
    live.push_back(lease.id);
    deadlines_[lease.id] = lease.read + lease.left * 1s;
    std::erase_if(lease.keys,
                  [this](const std::string& key) { return expired_keys_.contains(key); });
  }
  HOLDFAST_TRY(mirror_.SendLeases(wanted, live));

  HOLDFAST_ASSIGN(const auto ids, ListLeases(mirror_.target));
  HOLDFAST_ASSIGN(const auto held, ReadLeases(mirror_.target, ids, with_keys));
  Differences differences;
  CompareLeases(wanted, held, differences);
  summary.leases = wanted.size();
  return differences.Check();
}

// A Holdfast has the source's revisions. An etcd has its own, which the source may have overtaken.
Status CutOver::CheckRevisionHolds() {
  if (mirror_.keeps_revisions() || options_.allow_lower_revisions) return {};
  HOLDFAST_ASSIGN(const auto head, mirror_.target.ReadHeader());
  if (head.revision() >= seen_) return {};
  return errors::kCannotImport.Because(
      fmt::format("the source has reached revision {}, and the target only {}; begin again with a "
                  "larger --bump-revision, or add --allow-lower-revisions",
                  seen_, head.revision()));
}

Result<Summary> CutOver::Prepare() {
  const Instant settled = Now() + options_.settle;
  Summary summary;
  HOLDFAST_TRY(CompareKeysAndAccounts(summary));
  std::this_thread::sleep_for(settled - Now());
  HOLDFAST_TRY(Drain(/*replay=*/true));
  HOLDFAST_TRY(CheckRevisionHolds());
  HOLDFAST_TRY(MoveLeases(summary));
  HOLDFAST_TRY(CheckUntouched());
  return summary;
}

Status CutOver::CheckNothingWasLeft() {
  const Status status = CheckUntouched();
  if (status.ok()) return {};
  const bool written = status.error() == kSourceInUse;
  return Error(Code::kDataLoss,
               written
                   ? "the cut-over is done, but the source has since taken a write that the "
                     "target lacks"
                   : "the cut-over is done, but the source could not be checked for late writes",
               written ? status.error().detail : status.error().ToString());
}
}  // namespace holdfast::cli::importing
