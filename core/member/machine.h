#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "core/base/ids.h"
#include "core/base/log_entry.h"
#include "core/base/result.h"

namespace holdfast {
// What applying a command gave.
struct Outcome {
  Revision revision;  // For the answer's header.
  std::string body;   // The encoded answer, without its header.
};

// The whole state as it was at one log index, read in slices while the state moves on. It stays
// valid after a StateLoader has replaced the state.
class StateReader {
 public:
  virtual ~StateReader() = default;
  // Appends the next chunk, of about `size` bytes. Returns false, and appends nothing, at the end.
  virtual bool Next(std::size_t size, std::string& chunk) = 0;
};

// Builds a new state beside the current one. Dropping it changes nothing.
class StateLoader {
 public:
  virtual ~StateLoader() = default;
  // Takes a StateReader's chunks, whole and in order.
  virtual Status Add(std::string_view chunk) = 0;
  // Checks that the state is complete.
  virtual Status Finish() = 0;
  // After Finish: makes it the current state.
  virtual void Install() = 0;
};

// The state that the log drives, as the replica sees it.
class Machine {
 public:
  virtual ~Machine() = default;

  // Whether this program can apply the entry. One that it cannot stops the member.
  [[nodiscard]] virtual bool Understands(const LogEntry& entry) const = 0;
  // Takes every committed entry, of every kind, in order. The body may be left out unless `wanted`.
  // An error is the command's answer, and the same on every member.
  virtual Result<Outcome> Apply(const LogEntry& entry, bool wanted) = 0;

  virtual std::unique_ptr<StateReader> Pin() = 0;
  virtual std::unique_ptr<StateLoader> Load() = 0;

  // Roughly the memory that the state takes.
  [[nodiscard]] virtual std::size_t bytes() const = 0;
  // Whether anything in the state waits on the replicated clock. The leader then records the clock
  // twice a second even when idle, so that an election loses no more time than that.
  [[nodiscard]] virtual bool NeedsClock() const = 0;
};
}  // namespace holdfast
