#include "cli/import/mirror.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/common/console.h"
#include "cli/import/passwords.h"
#include "core/api/errors.h"
#include "core/runtime/secure_random.h"

namespace holdfast::cli::importing {
namespace {
constexpr int kLeasesInStep = 256;

Error OtherSource(std::uint64_t expected, std::uint64_t found) {
  return errors::kCannotImport.Because(
      fmt::format("the import under way is from cluster {:x}, and this source is cluster {:x}",
                  expected, found));
}
}  // namespace

bool Progress::Due(std::string_view stage) {
  const Instant now = Now();
  if (std::exchange(stage_, stage) == stage && now < next_) return false;
  next_ = now + 2s;
  return true;
}

void Progress::Say(const std::string& line) { PrintToStderr(Printable(line) + "\n"); }

Mirror::Mirror(ClusterClient& from, ClusterClient& into, TargetWriter& writer)
    : source(from), target(into), writer_(writer), run_(SecureRandomId()) {}

Status Mirror::Take(Step& step) {
  step.set_run(run_);
  HOLDFAST_TRY(writer_.Take(step));
  ++steps_taken_;
  return {};
}

Status Mirror::Claim(const std::optional<State>& present, bool follows) {
  if (!present) return BeginCopy(follows);
  state_ = *present;
  HOLDFAST_TRY(SourceRevision());
  Step step;
  step.mutable_take_over()->set_source(present->source());
  step.mutable_take_over()->set_follows(follows);
  HOLDFAST_TRY(Take(step));
  Progress::Say(present->copying()
                    ? fmt::format("Resuming the copy after {} keys.", present->copied())
                    : fmt::format("Resuming after revision {}.", present->revision()));
  return {};
}

Status Mirror::Refresh() {
  HOLDFAST_ASSIGN(const std::optional<State> present, writer_.ReadState());
  if (!present) return errors::kImportTakenOver.Because("it has been ended");
  if (present->run() != run_) return errors::kImportTakenOver.Because("another has taken over");
  state_ = *present;
  return {};
}

// History will start one revision after the copy's. So copying the revision before the newest,
// where that can be done, lets the target end at the very revision of a source that is idle.
Result<std::int64_t> Mirror::ChooseBase(std::int64_t newest) {
  if (!keeps_revisions() || newest == 1) return newest;
  HOLDFAST_ASSIGN(const auto own, target.ReadHeader());
  if (own.revision() > 1 && newest - 1 <= own.revision() + 1) return newest;
  HOLDFAST_ASSIGN(const bool available, source.HasRevision(newest - 1, /*all_keys=*/true));
  return available ? newest - 1 : newest;
}

Status Mirror::BeginCopy(bool follows) {
  HOLDFAST_ASSIGN(const auto head, source.ReadHeader());
  if (state_.source() != 0 && state_.source() != head.cluster_id()) {
    return OtherSource(state_.source(), head.cluster_id());
  }
  HOLDFAST_ASSIGN(const std::int64_t base, ChooseBase(head.revision()));
  Step step;
  step.mutable_begin()->set_source(head.cluster_id());
  step.mutable_begin()->set_follows(follows);
  step.mutable_begin()->set_revision(base);
  return Take(step);
}

Status Mirror::CopyKeys() {
  KeyPages pages(source, state_.revision(), state_.last_key());
  while (state_.copying()) {
    HOLDFAST_ASSIGN(auto page, pages.Next());
    const std::int64_t total = state_.copied() + page.count();
    int next = 0;
    do {
      Step step;
      Step::Copy& copy = *step.mutable_copy();
      copy.set_revision(state_.revision());
      copy.set_after(state_.last_key());
      for (std::size_t bytes = 0; next < page.kvs_size(); ++next) {
        bytes += page.kvs(next).ByteSizeLong();
        if (bytes > kStepBytes && !copy.keys().empty()) break;
        *copy.add_keys() = std::move(*page.mutable_kvs(next));
      }
      copy.set_last(next == page.kvs_size() && !page.more());
      HOLDFAST_TRY(Take(step));
      if (!copy.keys().empty()) state_.set_last_key(copy.keys().rbegin()->key());
      state_.set_copied(state_.copied() + copy.keys_size());
      state_.set_copying(!copy.last());
      if (progress.Due("copy") || copy.last()) {
        Progress::Say(fmt::format("Copied {} of {} keys at revision {}.", state_.copied(), total,
                                  state_.revision()));
      }
    } while (next < page.kvs_size());
  }
  return {};
}

Result<std::int64_t> Mirror::SourceRevision() {
  HOLDFAST_ASSIGN(const auto head, source.ReadHeader());
  if (head.cluster_id() != state_.source()) return OtherSource(state_.source(), head.cluster_id());
  if (head.revision() >= state_.revision()) return head.revision();
  return errors::kCannotImport.Because(fmt::format(
      "the source is at revision {}, behind the {} that was imported from it, so one of "
      "the two has been restored or replaced",
      head.revision(), state_.revision()));
}

Status Mirror::Replay(std::vector<mvccpb::Event> changes) {
  if (changes.empty()) return {};
  const std::int64_t last = changes.back().kv().mod_revision();
  Step step;
  for (mvccpb::Event& change : changes) {
    change.clear_prev_kv();
    *step.mutable_replay()->add_changes() = std::move(change);
  }
  HOLDFAST_TRY(Take(step));
  state_.set_revision(last);
  return {};
}

Status Mirror::SendLeases(std::vector<LeaseInfo> leases, const std::vector<std::int64_t>& all) {
  HOLDFAST_ASSIGN(const auto held, ListLeases(target));
  Step step;
  for (const std::int64_t id : held) {
    if (!std::ranges::binary_search(all, id)) step.mutable_leases()->add_gone(id);
  }
  // In an etcd they run from the moment that they are granted, so the short ones go last.
  std::ranges::sort(leases, std::greater(), &LeaseInfo::ttl);
  for (const LeaseInfo& lease : leases) {
    holdfastpb::ImportedLease& sent = *step.mutable_leases()->add_live();
    sent.set_id(lease.id);
    sent.set_ttl(lease.ttl);
    // Rounded up, as its holder may count on every moment that the source promised.
    sent.set_left(Seconds(lease.read + (lease.left + 1) * 1s - Now()));
    for (const std::string& key : lease.keys) sent.add_keys(key);
    if (step.leases().live_size() < kLeasesInStep) continue;
    HOLDFAST_TRY(Take(step));
    step.Clear();
  }
  return step.has_leases() ? Take(step) : Status();
}

Imported Mirror::imported() const {
  return {{state_.users().begin(), state_.users().end()},
          {state_.roles().begin(), state_.roles().end()}};
}

Result<Accounts> Mirror::SendAccounts() {
  Result<Accounts> wanted = ReadAccounts(source);
  HOLDFAST_TRY(wanted);
  Imported names = imported();
  for (const auto& [name, roles] : wanted->users) names.users.insert(name);
  for (const auto& [name, grants] : wanted->roles) names.roles.insert(name);
  // The names go first, so that whoever resumes knows which are the import's.
  Step step;
  step.mutable_names()->mutable_users()->Assign(names.users.begin(), names.users.end());
  step.mutable_names()->mutable_roles()->Assign(names.roles.begin(), names.roles.end());
  HOLDFAST_TRY(Take(step));
  *state_.mutable_users() = step.names().users();
  *state_.mutable_roles() = step.names().roles();
  HOLDFAST_TRY(CopyAccounts(*wanted, names, target));
  HOLDFAST_TRY(CopyPasswords(*wanted, source, target));
  return wanted;
}

Status Mirror::Finish() {
  Step step;
  step.mutable_finish()->set_revision(state_.revision());
  return Take(step);
}
}  // namespace holdfast::cli::importing
