#pragma once
#include <deque>
#include <functional>
#include <set>

#include "core/server/base/serving_view.h"
#include "core/state/auth/access_tables.h"

namespace holdfast {
// Gives each user but root a queue of its own, so that a user who floods this member delays only
// its own calls. A user starts a bounded number of calls in a turn, and has a bounded number of
// writes in flight. When too many calls wait, or one has waited too long, it is refused as too many
// requests.
class FairQueue {
 public:
  static constexpr std::size_t kCallsPerTurn = 128;
  static constexpr std::size_t kMaxWrites = 512;
  static constexpr std::size_t kMaxWriteBytes = 4 << 20;
  static constexpr std::size_t kMaxWaiting = 16384;
  static constexpr std::size_t kMaxWaitingBytes = 64 << 20;
  // Without this bound, a long queue would serve only calls whose callers are about to give up.
  static constexpr Duration kMaxWait = 2s;
  // Work is as in RequestCost.
  static constexpr std::int64_t kMaxWriteWork = 8 << 20;
  static constexpr std::int64_t kMaxCheapWork = 256 << 10;
  static constexpr std::size_t kMaxCostly = 4096;
  static constexpr Duration kMaxCostlyWait = 5s;
  static constexpr std::size_t kReadBytesPerTurn = 8 << 20;

  // Serves a request, and returns the work that it took or will take.
  using CostlyStep = std::function<std::int64_t(Request)>;
  struct Costly {
    Instant arrived;
    Request request;
    CostlyStep step;
  };

  struct UserQueue {
    std::deque<std::pair<Instant, Request>> waiting;  // Each with the time when it came.
    std::size_t waiting_bytes = 0;
    Instant shedding_until;
    std::uint64_t turn = 0;
    std::size_t started = 0;     // In that turn.
    std::size_t read_bytes = 0;  // Also in that turn.
    std::size_t writes = 0;
    std::size_t write_bytes = 0;
    std::int64_t write_work = 0;
    std::deque<Costly> costly;
    std::size_t costly_bytes = 0;
    Instant busy_until;  // The costly requests so far have used up the user's time until then.
  };

  FairQueue(ServingView& member, std::function<void(Request)> start)
      : member_(member), start_(std::move(start)) {}

  // Counts the request against a tenant's rate, and starts it when it is the user's turn.
  void Submit(Request request);
  // For a request with more than kMaxCheapWork, root's too. After each, the user's next one waits
  // for longer than the work took, so that the member has time for everybody else.
  void SubmitCostly(Request request, CostlyStep step);
  void BeginTurn();
  // When a waiting call could next start, or kNever.
  [[nodiscard]] Instant next_turn() const;

  // Many reads finish their ReadIndex together. Once a user's have been answered with
  // kReadBytesPerTurn, the rest should be answered incrementally.
  [[nodiscard]] bool MayReadNow(const Identity& who);
  void CountRead(const Identity& who, std::size_t bytes);

  // Counts a write as in flight until EndWrite, and the returned queue lasts until then. Root's
  // writes are counted too, though they never wait.
  UserQueue* BeginWrite(const Identity& who, std::size_t bytes, std::int64_t work);
  static void EndWrite(UserQueue* queue, std::size_t bytes, std::int64_t work);

 private:
  [[nodiscard]] static bool HasWriteRoom(const UserQueue& queue) {
    return queue.writes < kMaxWrites && queue.write_bytes < kMaxWriteBytes &&
           queue.write_work < kMaxWriteWork;
  }
  UserQueue& InThisTurn(UserQueue& queue) const;
  bool TryStart(UserQueue& queue) const;
  // Drops the queues that are idle, once their number has doubled.
  void Prune();
  void RunCostly(UserQueue& queue, Request request, const CostlyStep& step) const;

  ServingView& member_;
  std::function<void(Request)> start_;
  ByName<UserQueue> queues_;
  std::set<std::string> backed_up_;
  std::uint64_t turn_ = 1;
  std::size_t prune_at_ = 64;
};
}  // namespace holdfast
