#pragma once
#include <cstdint>
#include <functional>
#include <list>

#include "core/server/base/local_member.h"
#include "core/state/controllers/space_compaction.h"
#include "core/state/controllers/space_quota.h"

namespace holdfast {
// Holds this member's writes to --quota-backend-bytes. A write reserves the bytes that it will
// store until it has been applied. One that does not fit waits while old history is compacted, and
// raises the NOSPACE alarm only if the live keys leave no room for it.
class SpaceAdmission {
 public:
  // Past any of these, a write that would wait is refused as too many requests.
  static constexpr std::size_t kMaxWaiting = 16384;
  static constexpr std::size_t kMaxWaitingBytes = 64 << 20;
  static constexpr Duration kMaxWait = 5s;

  using Done = std::function<void(const Status&)>;

  explicit SpaceAdmission(LocalMember& member) : member_(member) {}

  // Reserves `stored` bytes for a write of `who`, if they fit at once.
  bool TryReserve(const Identity& who, std::int64_t stored);
  // Runs `done` once they are reserved, or with the reason why they cannot be.
  void Reserve(const Request& request, std::int64_t stored, Done done);
  void Release(std::int64_t stored) {
    reserved_ -= stored;
    if (stored > 0 && !waiting_.empty()) member_.consensus.Wake();
  }

  // Lets waiting writes in, makes room for the others, and clears the alarm.
  void Turn();

 private:
  struct Waiter {
    IdentityPtr who;
    std::int64_t stored = 0;
    std::size_t request_bytes = 0;
    Instant deadline;
    Done done;
  };

  [[nodiscard]] SpaceQuota quota() const {
    return {member_.options.quota_bytes, member_.options.compact_when_full};
  }
  // Reserves the bytes if they fit.
  SpaceVerdict Judge(const Identity& who, std::int64_t stored);
  void RefuseAsFull(Waiter waiter);
  void AdmitWaiters();
  void MakeRoom();
  void Compact(const SpaceCompaction::Decision& decision);
  void ClearAlarm();

  LocalMember& member_;
  std::int64_t reserved_ = 0;
  std::list<Waiter> waiting_;
  std::size_t waiting_bytes_ = 0;

  SpaceCompaction compaction_;
  bool room_wanted_ = false;  // By a write that has gone over the quota, or is waiting.
  bool compacting_ = false;
  Instant next_search_;  // Unless all that has been compacted is freed before then.
  Instant next_event_;

  std::int64_t refused_ = 0;  // The size of the write that raised this member's alarm.
  bool clearing_ = false;
};
}  // namespace holdfast
