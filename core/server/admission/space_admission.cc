#include "core/server/admission/space_admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/event_kinds.h"
#include "core/base/feature_level.h"
#include "core/server/base/internal_commands.h"

namespace holdfast {
namespace {
constexpr Duration kSearchInterval = 100ms;
constexpr Duration kEventInterval = 1min;
// While writes wait, each turn frees this many changes beyond the usual background pace.
constexpr std::size_t kUrgentFreeSlice = 4096;

Error NoRoomYet() {
  return errors::kTooManyRequests.Because(
      "the store is at its quota, and writes come faster than history can be freed");
}
}  // namespace

SpaceVerdict SpaceAdmission::Judge(const Identity& who, std::int64_t stored) {
  const SpaceVerdict verdict = JudgeSpace(member_.store, who, quota(), stored, reserved_);
  if (verdict == SpaceVerdict::kFull) {
    return member_.keys().deleting() ? SpaceVerdict::kWait : verdict;
  }
  room_wanted_ |= quota().bytes >= 0 && member_.store.bytes() + reserved_ + stored > quota().bytes;
  if (verdict == SpaceVerdict::kFits) reserved_ += stored;
  return verdict;
}

bool SpaceAdmission::TryReserve(const Identity& who, std::int64_t stored) {
  // A write that follows a deletion at once must find the alarm cleared ahead of it in the log.
  if (!member_.store.alarms.empty()) ClearAlarm();
  return Judge(who, stored) == SpaceVerdict::kFits;
}

void SpaceAdmission::Reserve(const Request& request, std::int64_t stored, Done done) {
  if (waiting_.size() >= kMaxWaiting || waiting_bytes_ >= kMaxWaitingBytes) {
    return done(NoRoomYet());
  }
  waiting_bytes_ += request.bytes().size();
  waiting_.push_back({request.caller->identity, stored, request.bytes().size(),
                      member_.now + kMaxWait, std::move(done)});
  member_.consensus.Wake();
}

void SpaceAdmission::Turn() {
  AdmitWaiters();
  if (member_.damaged() || member_.consensus.status().leader == kNoMember) return;
  if (!waiting_.empty() && member_.store.keys->has_garbage()) {
    member_.store.keys->CollectGarbage(kUrgentFreeSlice);
    member_.consensus.Wake();
  }
  if (room_wanted_ && quota().compact_when_full) MakeRoom();
  ClearAlarm();
}

// A small write does not wait behind a large one.
void SpaceAdmission::AdmitWaiters() {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const SpaceVerdict verdict = Judge(*next->who, next->stored);
    if (verdict == SpaceVerdict::kWait && member_.now < next->deadline) {
      ++next;
      continue;
    }
    Waiter waiter = std::move(*next);
    next = waiting_.erase(next);
    waiting_bytes_ -= waiter.request_bytes;
    if (verdict == SpaceVerdict::kFull) {
      RefuseAsFull(std::move(waiter));
    } else {
      waiter.done(verdict == SpaceVerdict::kFits ? Status() : NoRoomYet());
    }
  }
}

void SpaceAdmission::RefuseAsFull(Waiter waiter) {
  Error error = errors::kNoSpace.Because(
      fmt::format("the quota of {} bytes is used up; delete keys{}, or raise --quota-backend-bytes",
                  quota().bytes, quota().compact_when_full ? "" : " and compact"));
  // The alarm stops everybody's writes, which no tenant may do.
  if (waiter.who->tenant() || member_.store.Alarmed(Alarm::kNoSpace)) return waiter.done(error);
  member_.env.log.Warn("raising the NOSPACE alarm: " + error.detail);
  refused_ = waiter.stored;
  // The caller is answered afterwards, so that it finds the alarm if it looks.
  ProposeAlarm(member_.consensus, Alarm::kNoSpace, member_.consensus.status().self, true,
               [done = std::move(waiter.done), error = std::move(error)] { done(error); });
}

void SpaceAdmission::MakeRoom() {
  const Store& store = member_.store;
  if (compacting_ || (member_.now < next_search_ && !store.keys->garbage_collected({}))) return;
  // A write that the live keys and the reservations leave no room for gains nothing by compaction.
  const std::int64_t room = quota().bytes - store.live_bytes() - reserved_;
  auto largest = waiting_.end();
  for (auto waiter = waiting_.begin(); waiter != waiting_.end(); ++waiter) {
    if (waiter->stored > room) continue;
    if (largest == waiting_.end() || waiter->stored > largest->stored) largest = waiter;
  }
  const std::int64_t incoming = reserved_ + (largest != waiting_.end() ? largest->stored : 0);
  if (store.bytes() + incoming <= quota().bytes || store.Alarmed(Alarm::kCorrupt)) {
    room_wanted_ = false;
    return compaction_.Reset();
  }

  using enum SpaceCompaction::Decision::Kind;
  const SpaceCompaction::Decision decision = compaction_.Step(store, quota().bytes, incoming);
  if (decision.kind == kSearching) return member_.consensus.Wake();
  room_wanted_ = false;
  next_search_ = member_.now + kSearchInterval;
  if (decision.kind == kCompact) return Compact(decision);
  if (decision.kind != kExhausted || reserved_ > 0 || largest == waiting_.end()) return;
  // The history that is left can go only once there is a later revision, which takes a write.
  const Waiter waiter = std::move(*largest);
  waiting_.erase(largest);
  waiting_bytes_ -= waiter.request_bytes;
  reserved_ += waiter.stored;
  waiter.done({});
}

void SpaceAdmission::Compact(const SpaceCompaction::Decision& decision) {
  // Below that level, the keys of no tenant can be compacted only together with all others.
  const bool unowned = decision.tenant.empty() && !member_.store.access.tables().tenants.empty() &&
                       member_.consensus.status().feature_level >= kIsolationLevel;
  std::string text = fmt::format(
      "the store has reached its quota of {} bytes, so the history{} before revision {} was "
      "dropped to make room for writes",
      quota().bytes,
      unowned                   ? " of keys that are no tenant's"
      : decision.tenant.empty() ? ""
                                : " of tenant " + Quoted(decision.tenant),
      Raw(decision.revision));
  compacting_ = true;
  ProposeCompaction(member_.consensus, unowned ? Op::kCompactUnowned : Op::kCompact,
                    decision.prefix, decision.revision,
                    [this, text = std::move(text)](const Result<Outcome>& outcome) {
                      compacting_ = false;
                      if (outcome.ok() || outcome.error() == errors::kCompacted) {
                        member_.consensus.Wake();
                      }
                      if (!outcome.ok() || member_.now < next_event_) return;
                      next_event_ = member_.now + kEventInterval;
                      member_.consensus.RecordEvent(event::kCompaction, LogLevel::kInfo, text);
                    });
}

void SpaceAdmission::ClearAlarm() {
  const MemberStatus& status = member_.consensus.status();
  // Below that level, an alarm that an operator raised cannot be told from a member's.
  if (clearing_ || status.feature_level < kIsolationLevel) return;
  const std::optional<MemberId> member = NoSpaceAlarmToClear(
      member_.store, quota(), status.self, status.leader == status.self, refused_);
  if (!member) return;
  clearing_ = true;
  ProposeAlarm(member_.consensus, Alarm::kNoSpace, *member, false, [this] { clearing_ = false; });
}
}  // namespace holdfast
