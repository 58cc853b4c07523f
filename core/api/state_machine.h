#pragma once
#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/base/log_entry.h"
#include "core/base/result.h"

namespace holdfastpb {
class DescribeResponse;
}  // namespace holdfastpb

namespace holdfast {
class LargeAnswer;

// What applying a command gave.
struct Outcome {
  Revision revision;                     // For the answer's header.
  std::string body;                      // The encoded answer, without its header.
  bool sliced = false;                   // It has begun a deletion that goes on in later turns.
  std::shared_ptr<LargeAnswer> large{};  // In place of `body`.
  bool partial = false;                  // The command did a part, and is to be proposed again.
};

// What one member's StateMachine::ReportUsage gave, or why that is not known.
struct UsageAnswer {
  std::string member;
  std::string report{};
  std::string problem{};
};
using UsageAnswered = std::function<void(const Result<std::vector<UsageAnswer>>&)>;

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

enum class Table : std::uint8_t { kKeys, kLeases, kUsers, kTenants, kSessions, kAlarms };
constexpr std::array<std::string_view, 6> kTableNames = {"keys",    "leases",   "users",
                                                         "tenants", "sessions", "alarms"};

// Every row of the logical state at one log index, history included, hashed afresh from its bytes.
// Sound members give the same rows, in any order and slices. It stays valid as a StateReader does.
class StateScan {
 public:
  // `name` is for a person: a key, a user, an id in hex. Rows may share one. It is never a secret.
  using Visit = std::function<void(Table table, std::string_view name, std::uint64_t hash)>;

  virtual ~StateScan() = default;
  // Visits rows of about `size` bytes in all. Returns false once there are no more.
  virtual bool Next(std::size_t size, const Visit& visit) = 0;
};

// The state that the log drives, as the replica sees it.
class StateMachine {
 public:
  virtual ~StateMachine() = default;

  // Whether this program can apply the entry. One that it cannot stops the member.
  [[nodiscard]] virtual bool Understands(const LogEntry& entry) const = 0;
  // Takes every committed entry, of every kind, in order. The body may be left out unless `wanted`.
  // An error is the command's answer, and the same on every member.
  // The exception is errors::kDeletionUnfinished: the entry must be given again after a Continue.
  // It waits for a deletion, or is a transaction whose compares take more than one turn.
  virtual Result<Outcome> Apply(const LogEntry& entry, bool wanted) = 0;
  // A large deletion takes effect at once, but is carried out in slices while later entries are
  // applied. Until it is over there are no digests(), and Pin and Scan must first do all the rest.
  [[nodiscard]] virtual bool deleting() const = 0;
  virtual void Continue() = 0;
  // A running count of the records that this thread has written or looked at.
  [[nodiscard]] virtual std::uint64_t work() const = 0;

  virtual std::unique_ptr<StateReader> Pin() = 0;
  virtual std::unique_ptr<StateLoader> Load() = 0;

  // Roughly the memory that the state takes.
  [[nodiscard]] virtual std::size_t bytes() const = 0;
  // Whether anything in the state waits on the replicated clock. The leader then records the clock
  // twice a second even when idle, so that an election loses no more time than that.
  [[nodiscard]] virtual bool NeedsClock() const = 0;
  // The pause between two slices of background work. There is one only while callers are about.
  [[nodiscard]] virtual Duration rest() const = 0;

  // The rest finds and mends a state that has gone wrong, and reports on it.

  // A running digest of each table, in constant time. Equal on sound members at the same index.
  [[nodiscard]] virtual std::array<std::uint64_t, kTableNames.size()> digests() const = 0;
  virtual std::unique_ptr<StateScan> Scan() = 0;
  // Set from when a record fails its checksum, anywhere, until the state is replaced. That record
  // has not been served, copied or hashed as good.
  [[nodiscard]] virtual std::optional<std::string> damage() const = 0;
  // The state has been found wrong: cancels watches as compacted, and ends feeds and other streams.
  virtual void InvalidateStreams() = 0;
  // Proposes to raise or clear the CORRUPT alarm of member 0, unless that is done or under way.
  virtual void SetCorruptAlarm(bool raised) = 0;
  // For a restore, outside any cluster. Moves the revision on by `jump`, marks all before it
  // compacted, and drops sessions and alarms. Returns the new revision.
  virtual Revision Rebase(std::int64_t jump) = 0;

  // The names of those that are raised.
  [[nodiscard]] virtual std::vector<std::string> alarms() const = 0;
  // Adds those whose feeds end at this member.
  virtual void DescribeProxies(holdfastpb::DescribeResponse& out) const = 0;
  // Answers an encoded TopRequest with an encoded TopResponse, for this member and its proxies.
  [[nodiscard]] virtual std::string ReportUsage(std::string_view question) const = 0;
};
}  // namespace holdfast
