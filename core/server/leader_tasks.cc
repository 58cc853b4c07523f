#include "core/server/leader_tasks.h"

#include <algorithm>

#include "core/api/lease_ttl.h"
#include "core/server/internal_commands.h"

namespace holdfast {
namespace {
constexpr Duration kLookInterval = 500ms;
constexpr Duration kMaxSampleInterval = 6min;
}  // namespace

void LeaderTasks::Turn() {
  const MemberStatus& standing = serving_.consensus.status();
  const Store& store = serving_.store;
  const bool look = serving_.now >= next_look_;
  if (look) next_look_ = serving_.now + kLookInterval;
  const Revision retained = look ? Retained() : Revision();
  if (standing.leader != standing.self || serving_.distrusted()) return;
  if (standing.may_expire) Expire();
  if (compacting_ || store.Alarmed(Alarm::kCorrupt) || retained <= store.keys->compacted()) return;
  compacting_ = true;
  ProposeCompaction(serving_.consensus, Op::kCompact, {}, retained,
                    [this](const Result<Outcome>& /*outcome*/) { compacting_ = false; });
}

void LeaderTasks::SetCorruptAlarm(bool raised) {
  if (alarming_ || serving_.store.alarms.contains({Alarm::kCorrupt, kNoMember}) == raised) return;
  alarming_ = true;
  ProposeAlarm(serving_.consensus, Alarm::kCorrupt, kNoMember, raised,
               [this] { alarming_ = false; });
}

void LeaderTasks::Expire() {
  const ClusterTime now = serving_.consensus.clock() - kLeaseGrace;
  if (expiring_ || now < ClusterTime() || !serving_.store.AnyDue(now)) return;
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
}  // namespace holdfast
