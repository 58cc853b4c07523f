#pragma once
#include <memory>
#include <optional>
#include <string>

#include "core/replication/context.h"

namespace holdfast {
// Reads the log and the snapshot back now and then, a step each heartbeat, so that rot is found
// while the state in memory can still replace them.
class FileCheck {
 public:
  explicit FileCheck(Context& context);

  // Returns damage that it has just found.
  std::optional<std::string> Review();
  // A damaged file is still in use, so a new snapshot is needed.
  [[nodiscard]] bool wants_snapshot() const { return wants_snapshot_; }

 private:
  class Round;

  Context& context_;
  std::shared_ptr<Round> round_;  // Used on the snapshot worker alone while `stepping_`.
  bool stepping_ = false;
  bool wants_snapshot_ = false;
  Instant next_;
};
}  // namespace holdfast
