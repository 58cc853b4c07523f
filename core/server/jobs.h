#pragma once
#include <list>
#include <memory>

#include "core/server/auth/authorizer.h"
#include "core/server/serving.h"

namespace holdfast {
// An answer that is too much work for one turn.
class Job {
 public:
  // About how many bytes one step deals with.
  static constexpr std::size_t kSliceBytes = 256 << 10;

  virtual ~Job() = default;
  // Does one slice of the work, and ends the call after the last.
  virtual void Step(Call& call) = 0;
  // Ends the call if the job may not go on. It is asked in every turn, even without a step.
  virtual void Check(Call& /*call*/) {}
  // Whether a unary call's answer is now leaving in parts, and so waits for room as a stream does.
  [[nodiscard]] virtual bool sends_early() const { return false; }
  // Whether it only waits for other work, which asks for its own turns.
  [[nodiscard]] virtual bool passive() const { return false; }
  // Not null if the call is a write that has been applied. An error would then tell the caller that
  // it was not, so a job that cannot go on ends with this answer instead.
  [[nodiscard]] virtual const std::string* earned_answer() const { return nullptr; }
};

// Steps jobs between the member's other work, giving each user the same share. A job pins memory,
// so one whose caller has stopped reading is ended.
class Jobs {
 public:
  static constexpr std::size_t kMaxOfUser = 4096;  // More are refused as too many requests.
  static constexpr std::size_t kStepsOfUser = 4;   // In one turn, each for another job.
  static constexpr Duration kMaxStall = 60s;

  Jobs(Serving& serving, Authorizer& door) : serving_(serving), door_(door) {}
  ~Jobs();

  void Add(Request request, std::unique_ptr<Job> job);
  // Returns whether any could go on at once.
  bool Turn();
  void DismissAll(const std::string& reason);

 private:
  struct Running {
    Request request;
    std::unique_ptr<Job> job;
    Instant had_room;
  };

  bool Turn(std::list<Running>& jobs);

  Serving& serving_;
  Authorizer& door_;
  ByName<std::list<Running>> by_user_;
};

// Answers with `message` once all that has been compacted is freed. A message that is not empty is
// the answer to a compaction that has been applied, and is sent whatever happens.
std::unique_ptr<Job> AwaitSweep(const Store& store, std::string message);
}  // namespace holdfast
