#pragma once
#include <functional>
#include <memory>
#include <utility>

#include "core/io/loop.h"

namespace holdfast {
// Gives deterministic code its turns on a loop: when it asks for one, and at the time that the last
// one returned. It must outlive the running of the loop.
class TurnDriver {
 public:
  TurnDriver(Loop& loop, std::function<Instant(Instant now)> turn)
      : loop_(loop), turn_(std::move(turn)), timer_(loop, [this] {
          timer_at_ = kNever;
          Wake();
        }) {}

  // The turn comes once the input that is ready has been read.
  void Wake() {
    if (stopped_ || std::exchange(woken_, true)) return;
    // A turn that asks for another must first let the sockets have theirs.
    if (in_turn_) return loop_.Post([this] { loop_.Defer([this] { Turn(); }); });
    loop_.Defer([this] { Turn(); });
  }
  void WakeFromAnyThread() {
    loop_.Post([this] { Wake(); });
  }
  // There are no further turns.
  void Stop() { stopped_ = true; }

 private:
  void Turn() {
    woken_ = false;
    if (stopped_) return;
    in_turn_ = true;
    const Instant now = Now();
    const Instant due = turn_(now);
    if (due <= now) Wake();
    in_turn_ = false;
    // A timer that fires early costs one idle turn, which is less than setting it in every turn.
    if (due > now && due < timer_at_) timer_.Set(timer_at_ = due);
  }

  Loop& loop_;
  const std::function<Instant(Instant)> turn_;
  Timer timer_;
  Instant timer_at_ = kNever;
  bool woken_ = false;
  bool in_turn_ = false;
  bool stopped_ = false;
};
}  // namespace holdfast
