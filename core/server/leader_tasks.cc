#include "core/server/leader_tasks.h"

#include "core/server/base/internal_commands.h"
#include "core/state/controllers/lease_expiry.h"

namespace holdfast {
LeaderTasks::LeaderTasks(LocalMember& member)
    : member_(member),
      auto_compaction_(member.options.auto_compaction_mode == CompactionMode::kPeriodic
                           ? AutoCompaction(member.options.auto_compaction_period, 0)
                           : AutoCompaction({}, member.options.auto_compaction_revisions)) {}

void LeaderTasks::Turn() {
  const MemberStatus& status = member_.consensus.status();
  const std::optional<Revision> oldest = auto_compaction_.Tick(member_.now, member_.store);
  if (status.leader != status.self || member_.damaged()) return;
  if (status.may_expire && !expiring_) Expire();
  if (!oldest || compacting_) return;
  compacting_ = true;
  ProposeCompaction(member_.consensus, Op::kCompact, {}, *oldest,
                    [this](const Result<Outcome>& /*outcome*/) { compacting_ = false; });
}

void LeaderTasks::SetCorruptAlarm(bool raised) {
  if (alarming_ || member_.store.alarms.contains({Alarm::kCorrupt, kNoMember}) == raised) return;
  alarming_ = true;
  ProposeAlarm(member_.consensus, Alarm::kCorrupt, kNoMember, raised,
               [this] { alarming_ = false; });
}

void LeaderTasks::Expire() {
  const std::optional<ClusterTime> cutoff = ExpiryCutoff(member_.store, member_.consensus.clock());
  if (!cutoff) return;
  std::string request;
  AppendTime(request, *cutoff);
  expiring_ = true;
  ProposeInternal(
      member_.consensus, Op::kExpire, request, {},
      [this](const Result<Outcome>& outcome) {
        expiring_ = false;
        if (outcome.ok()) member_.consensus.Wake();  // More may be due.
      },
      member_.env.wall_time());
}
}  // namespace holdfast
