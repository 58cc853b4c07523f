#include "core/server/leader_tasks.h"

#include <algorithm>

#include "core/server/writes.h"

namespace holdfast {
namespace {
constexpr Duration kLookInterval = 500ms;
constexpr Duration kMaxSampleInterval = 6min;
// Tenants are also weighed whenever the state has grown by this much for each of them.
constexpr std::int64_t kTrimGrowth = 32 << 10;
// Of etcdserverpb.CompactionRequest.
constexpr std::uint32_t kRevisionField = 1;
}  // namespace

void LeaderTasks::Turn() {
  const MemberStatus& standing = serving_.consensus.status();
  const Store& store = serving_.store;
  const bool look = serving_.now >= next_look_;
  if (look) next_look_ = serving_.now + kLookInterval;
  const Revision retained = look ? Retained() : Revision();
  if (standing.leader != standing.self || serving_.distrusted()) return;
  if (standing.may_expire) Expire();
  if (compacting_ > 0 || store.Alarmed(Alarm::kCorrupt)) return;
  if (retained > store.keys->compacted()) return Compact({}, retained);
  const std::int64_t tenants = std::ssize(store.access.tables().tenants);
  if (tenants > 0 && (look || store.bytes() - bytes_at_trim_ > tenants * kTrimGrowth))
    TrimTenants();
}

void LeaderTasks::SetCorruptAlarm(bool raised) {
  if (alarming_ || serving_.store.alarms.contains({Alarm::kCorrupt, kNoMember}) == raised) return;
  alarming_ = true;
  ProposeAlarm(serving_.consensus, Alarm::kCorrupt, kNoMember, raised,
               [this] { alarming_ = false; });
}

void LeaderTasks::Expire() {
  const ClusterTime now = serving_.consensus.clock();
  if (expiring_ || !serving_.store.AnyDue(now)) return;
  std::string cutoff;
  AppendTime(cutoff, now);
  expiring_ = true;
  ProposeChore(serving_.consensus, Op::kExpire, cutoff, {}, [this](const Result<Outcome>& outcome) {
    expiring_ = false;
    if (outcome.ok()) serving_.consensus.Wake();  // More may be due.
  });
}

Revision LeaderTasks::Retained() {
  const ServerOptions& options = serving_.options;
  const Revision newest = serving_.store.keys->revision();
  if (options.auto_compaction_mode == CompactionMode::kRevision) {
    return options.auto_compaction_revisions > 0 ? newest - options.auto_compaction_revisions
                                                 : Revision();
  }
  const Duration period = options.auto_compaction_period;
  if (period <= Duration()) return {};
  if (samples_.empty() ||
      serving_.now - samples_.back().when >= std::min(period / 10, kMaxSampleInterval)) {
    samples_.push_back({serving_.now, newest});
  }
  while (samples_.size() > 1 && serving_.now - samples_[1].when >= period) samples_.pop_front();
  return serving_.now - samples_.front().when >= period ? samples_.front().revision : Revision();
}

// A tenant over its budget loses the older half of its history, or all if it grew too fast to tell.
void LeaderTasks::TrimTenants() {
  const Store& store = serving_.store;
  const MvccStore& keys = *store.keys;
  if (keys.sweepable()) return;
  bytes_at_trim_ = store.bytes();
  ByName<Revision> halfway;
  std::vector<std::pair<std::string, Revision>> trims;
  for (const auto& [name, tenant] : store.access.tables().tenants) {
    const KeyRange own = KeyRange::WithPrefix(tenant.prefix);
    const std::int64_t budget = HistoryBudget(serving_, tenant.quotas);
    if (keys.tree().totals().history() <= budget / 2) continue;
    const std::int64_t history = keys.tree().Sum(own).history();
    // Until it is swept, the weight includes what has been compacted already.
    if (history <= budget / 2 || !keys.swept(own)) continue;
    const Revision floor = keys.compact_revisions().Lowest(own);
    const Revision* known = FindIn(halfway_, name);
    const Revision mark = known != nullptr && *known > floor ? *known : keys.revision();
    halfway[name] = mark;
    if (history > budget && mark > floor) trims.emplace_back(tenant.prefix, mark);
  }
  halfway_ = std::move(halfway);
  for (const auto& [prefix, revision] : trims) Compact(prefix, revision);
}

void LeaderTasks::Compact(const std::string& prefix, Revision revision) {
  std::string request;
  wire::AppendNumber(request, kRevisionField, Raw(revision));
  ++compacting_;
  ProposeChore(serving_.consensus, Op::kCompact, request, prefix, [this](const Result<Outcome>&) {
    --compacting_;
    bytes_at_trim_ = 0;
  });
}
}  // namespace holdfast
