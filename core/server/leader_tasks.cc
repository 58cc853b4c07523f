#include "core/server/leader_tasks.h"

#include "core/server/internal_commands.h"
#include "core/state/controllers/lease_expiry.h"

namespace holdfast {
LeaderTasks::LeaderTasks(Serving& serving)
    : serving_(serving),
      auto_compaction_(serving.options.auto_compaction_mode == CompactionMode::kPeriodic
                           ? AutoCompaction(serving.options.auto_compaction_period, 0)
                           : AutoCompaction({}, serving.options.auto_compaction_revisions)) {}

void LeaderTasks::Turn() {
  const MemberStatus& status = serving_.consensus.status();
  const std::optional<Revision> oldest = auto_compaction_.Tick(serving_.now, serving_.store);
  if (status.leader != status.self || serving_.distrusted()) return;
  if (status.may_expire && !expiring_) Expire();
  if (!oldest || compacting_) return;
  compacting_ = true;
  ProposeCompaction(serving_.consensus, Op::kCompact, {}, *oldest,
                    [this](const Result<Outcome>& /*outcome*/) { compacting_ = false; });
}

void LeaderTasks::SetCorruptAlarm(bool raised) {
  if (alarming_ || serving_.store.alarms.contains({Alarm::kCorrupt, kNoMember}) == raised) return;
  alarming_ = true;
  ProposeAlarm(serving_.consensus, Alarm::kCorrupt, kNoMember, raised,
               [this] { alarming_ = false; });
}

void LeaderTasks::Expire() {
  const std::optional<ClusterTime> cutoff =
      ExpiryCutoff(serving_.store, serving_.consensus.clock());
  if (!cutoff) return;
  std::string request;
  AppendTime(request, *cutoff);
  expiring_ = true;
  ProposeInternal(serving_.consensus, Op::kExpire, request, {},
               [this](const Result<Outcome>& outcome) {
                 expiring_ = false;
                 if (outcome.ok()) serving_.consensus.Wake();  // More may be due.
               });
}
}  // namespace holdfast
