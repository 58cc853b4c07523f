#pragma once
#include <deque>

#include "core/server/serving.h"

namespace holdfast {
// What the leader proposes of its own accord: expiries and compactions. Each is harmless if it is
// applied late or twice, and only one of a kind is outstanding at a time.
class LeaderTasks {
 public:
  explicit LeaderTasks(Serving& serving) : serving_(serving) {}

  void Turn();
  // Unless that is done, or under way. Any member may propose it.
  void SetCorruptAlarm(bool raised);

 private:
  struct Sample {
    Instant when;
    Revision revision;
  };

  void Expire();
  // The revision that the retention allows compacting to. Every member keeps the samples, so that
  // a new leader need not wait for a whole period.
  Revision Retained();

  Serving& serving_;
  bool expiring_ = false;
  bool alarming_ = false;
  bool compacting_ = false;
  Instant next_look_;
  std::deque<Sample> samples_;
};
}  // namespace holdfast
