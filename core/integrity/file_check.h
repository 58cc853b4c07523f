#pragma once
#include <memory>
#include <optional>
#include <string>

#include "core/env/env.h"
#include "core/storage/identity_file.h"

namespace holdfast {
// Reads the log and the snapshot back now and then, a step each heartbeat, so that rot is found
// while the state in memory can still replace them.
class FileCheck {
 public:
  FileCheck(const Env& env, const storage::MemberIdentity& identity, Duration interval, Instant now)
      : env_(env), identity_(identity), interval_(interval), next_(now + interval) {}

  // Returns damage that it has just found.
  std::optional<std::string> Tick(Instant now);
  // A damaged file is still in use, so a new snapshot is needed.
  [[nodiscard]] bool wants_snapshot() const { return wants_snapshot_; }

 private:
  class Round;

  const Env& env_;
  const storage::MemberIdentity& identity_;
  Duration interval_;             // Zero for never.
  std::shared_ptr<Round> round_;  // Used on the snapshot worker alone while `stepping_`.
  bool stepping_ = false;
  bool wants_snapshot_ = false;
  Instant next_;
};
}  // namespace holdfast
