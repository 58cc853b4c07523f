#pragma once
#include "core/server/base/local_member.h"
#include "core/state/controllers/auto_compaction.h"

namespace holdfast {
// Proposes what lease_expiry.h and auto_compaction.h decide, while this member leads. Each command
// is harmless if it is applied late or twice, and only one of a kind is in flight at a time.
class LeaderTasks {
 public:
  explicit LeaderTasks(LocalMember& member);

  void Turn();
  // Proposes the change unless it is done or in flight. Any member may do so.
  void SetCorruptAlarm(bool raised);

 private:
  void Expire();

  LocalMember& member_;
  AutoCompaction auto_compaction_;
  bool expiring_ = false;
  bool compacting_ = false;
  bool alarming_ = false;
};
}  // namespace holdfast
