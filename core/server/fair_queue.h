#pragma once
#include <deque>
#include <functional>
#include <set>

#include "core/server/serving.h"

namespace holdfast {
// Gives each user but root a lane of its own, so that one who floods this member waits behind its
// own calls, and the others do not. A lane starts only so many calls in a turn, and has only so
// many writes in the log's queue. When too many wait, or one has waited too long, it is refused as
// too many requests.
class FairQueue {
 public:
  static constexpr std::size_t kCallsPerTurn = 128;
  static constexpr std::size_t kMaxWrites = 512;
  static constexpr std::size_t kMaxWriteBytes = 4 << 20;
  static constexpr std::size_t kMaxWaiting = 16384;
  static constexpr std::size_t kMaxWaitingBytes = 64 << 20;
  // Or a long queue would serve only calls whose callers are about to give up.
  static constexpr Duration kMaxWait = 2s;

  struct Lane {
    std::deque<std::pair<Instant, Request>> waiting;  // Each with the time when it came.
    std::size_t waiting_bytes = 0;
    Instant shedding_until;
    std::uint64_t turn = 0;
    std::size_t started = 0;  // In that turn.
    std::size_t writes = 0;
    std::size_t write_bytes = 0;
    Instant paid_until;  // The writes so far have used up the rate until then.
  };

  FairQueue(Serving& serving, std::function<void(Request)> start)
      : serving_(serving), start_(std::move(start)) {}

  void Submit(Request request);
  void BeginTurn();
  // Whether the next turn would start a waiting call.
  [[nodiscard]] bool ready() const;

  // Counts a write against the caller's rate, of which a second's worth may come at once.
  Status ChargeRate(const Identity& who);
  // Counts a write from its proposal until EndWrite. Root's too, though it never waits. The lane
  // lasts until then.
  Lane* BeginWrite(const Identity& who, std::size_t bytes);
  static void EndWrite(Lane* lane, std::size_t bytes);

  // Drops the idle lanes of users who are gone.
  void Prune();

 private:
  [[nodiscard]] static bool HasWriteRoom(const Lane& lane) {
    return lane.writes < kMaxWrites && lane.write_bytes < kMaxWriteBytes;
  }
  bool TakeTurn(Lane& lane) const;

  Serving& serving_;
  std::function<void(Request)> start_;
  ByName<Lane> lanes_;
  std::set<std::string> backed_up_;
  std::uint64_t turn_ = 1;
};
}  // namespace holdfast
