#pragma once
#include <list>
#include <memory>

#include "core/server/auth/authorizer.h"
#include "core/server/base/serving_view.h"
#include "core/state/store/store.h"

namespace holdfast {
// A call that is too much work for one turn, and so is served in slices.
class IncrementalCall {
 public:
  // About how many bytes one step deals with.
  static constexpr std::size_t kSliceBytes = 64 << 10;

  virtual ~IncrementalCall() = default;
  // Does one slice of the work, and ends the call after the last.
  virtual void Step(Call& call) = 0;
  // Ends the call if it may not go on. It runs often, even while the call takes no steps.
  virtual void Check(Call& /*call*/) {}
  // Whether a unary call's answer is being sent in parts, and so is flow-controlled like a stream.
  [[nodiscard]] virtual bool sends_early() const { return false; }
  // Whether it only waits for other work, and so needs no turns of its own.
  [[nodiscard]] virtual bool only_waits() const { return false; }
  // Whether the call is a write that has been applied. An ordinary error would tell the caller that
  // it was not, so such a call is ended by EndApplied if it cannot go on.
  [[nodiscard]] virtual bool applied() const { return false; }
  virtual void EndApplied(Call& /*call*/) {}
};

// Steps incremental calls between the member's other work, giving each user the same share. Such a
// call pins memory, so one whose client has stopped reading is ended.
class IncrementalCallScheduler {
 public:
  // More are refused as too many requests.
  static constexpr std::size_t kMaxOfUser = 4096;
  static constexpr std::size_t kMaxOfRoot = 1 << 17;
  // A user's turn ends after this many steps, or once they have done this much, as WorkCounter
  // counts it. The calls are stepped in turn, but only the oldest kMaxActive that can go on.
  static constexpr std::size_t kStepsOfUser = 64;
  static constexpr std::uint64_t kWorkOfUser = 256;
  static constexpr std::size_t kMaxActive = 8;
  // While others are calling, the calls that have taken more than kUnpacedSteps rest together after
  // every kStepsBetweenRests.
  static constexpr std::size_t kUnpacedSteps = 64;
  static constexpr std::size_t kStepsBetweenRests = 6;
  static constexpr Duration kMaxStall = 60s;

  IncrementalCallScheduler(ServingView& member, Authorizer& authorizer)
      : member_(member), authorizer_(authorizer) {}
  ~IncrementalCallScheduler();

  void Add(Request request, std::unique_ptr<IncrementalCall> work);
  // Returns when it next wants a turn.
  Instant Turn();
  void RedirectAll(const std::string& reason);

 private:
  struct Running {
    Request request;
    std::unique_ptr<IncrementalCall> work;
    Instant began;
    Instant last_progress;
    std::uint64_t last_step = 0;
    std::size_t steps = 0;
  };

  bool Turn(std::list<Running>& calls, bool check_all);
  // Ends the call if it may not go on. Returns whether it could take a step.
  bool Ready(Running& running);
  [[nodiscard]] bool Paced(const Running& running) const;

  ServingView& member_;
  Authorizer& authorizer_;
  ByName<std::list<Running>> by_user_;
  std::uint64_t steps_ = 0;
  std::size_t paced_steps_ = 0;  // Since the last rest.
  Instant rest_ends_;
  Instant next_check_;
};

// Answers with `message` once all that has been compacted is freed. A message that is not empty is
// the answer to a compaction that has been applied, and is sent whatever happens.
std::unique_ptr<IncrementalCall> AwaitGarbageCollection(const Store& store, std::string message);
}  // namespace holdfast
