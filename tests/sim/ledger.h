#pragma once
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/instant.h"

namespace holdfast::sim {
// A key as of one revision. Each value is written by one request only.
struct Version {
  std::string key;
  std::string value;  // Empty for a deletion.
  std::int64_t revision = 0;

  bool operator==(const Version&) const = default;
};

struct Operation {
  enum class Kind : std::uint8_t { kPut, kDelete, kSwap, kRead };
  enum class End : std::uint8_t { kUnknown, kDone, kRefused };

  Kind kind{};
  std::string key;  // A read of the empty key reads all keys.
  std::string value;
  std::int64_t expected_revision = 0;  // A swap's condition.
  Instant began;
  // For a put on a lease: until when its grant and the answered renewals promise to keep the key.
  std::optional<Instant> leased_until;

  End end = End::kUnknown;
  Instant ended = kNever;
  std::int64_t revision = 0;
  bool changed = false;
  std::vector<Version> seen;
};

// What a watcher of all keys, or of one, was given while it believed that it missed nothing.
struct WatchRecord {
  std::string key;
  std::int64_t from = 0;
  std::int64_t through = 0;
  std::vector<Version> events;
};

// Judges what clients saw. Revisions name one order of all writes, so there is no need to search
// for one: a history is linearizable if every answer fits that order, and the order fits real time.
class Ledger {
 public:
  // Adds what some member reports as a revision's changes. The functions here return what is wrong.
  std::optional<std::string> Record(std::int64_t revision, const std::vector<Version>& changes);
  [[nodiscard]] std::optional<std::string> Judge(const std::vector<Operation>& operations) const;
  [[nodiscard]] std::optional<std::string> Judge(const WatchRecord& watch) const;
  // Each deletion of what `operations` wrote needs a request of its own, or a lease that ran out.
  // `recorded` has the time at which each revision, from 2 on, was first reported.
  [[nodiscard]] std::optional<std::string> JudgeDeletions(
      const std::vector<Operation>& operations, const std::vector<Instant>& recorded) const;

  [[nodiscard]] std::int64_t revision() const {
    return static_cast<std::int64_t>(changes_.size()) + 1;
  }
  [[nodiscard]] std::vector<Version> StateAt(const std::string& key, std::int64_t revision) const;

 private:
  [[nodiscard]] bool Fits(const Operation& operation) const;

  std::vector<std::vector<Version>> changes_;  // From revision 2.
  std::map<std::string, std::map<std::int64_t, std::string>> by_key_;
  std::set<std::string> values_;
};
}  // namespace holdfast::sim
