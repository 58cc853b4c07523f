#pragma once
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/api/key_range.h"
#include "core/base/instant.h"

namespace holdfast::sim {
// A key as of one revision, with the fields of etcd's KeyValue.
struct Version {
  std::string key;
  std::string value;
  std::int64_t revision = 0;
  std::int64_t create_revision = 0;
  std::int64_t version = 0;  // Zero for a deletion.
  std::int64_t lease = 0;

  bool operator==(const Version&) const = default;
  [[nodiscard]] bool deleted() const { return version == 0; }
};

// From an mvccpb::KeyValue.
template <typename KeyValue>
Version VersionOf(const KeyValue& kv) {
  return {kv.key(), kv.value(), kv.mod_revision(), kv.create_revision(), kv.version(), kv.lease()};
}

// What is wrong, if anything is.
using Problem = std::optional<std::string>;

// The order of writes that a cluster claims: each revision's changes, and when it was first
// applied. It is never compacted. A new one is at revision 1, with no keys.
class Ledger {
 public:
  // Moves on to a revision whose past is unknown, as after a restore or an import.
  void StartFrom(std::int64_t revision, const std::vector<Version>& keys, Instant when);
  // Adds the next revision, or compares one that it has.
  Problem Record(std::int64_t revision, const std::vector<Version>& changes, Instant when);

  // The changes of the revisions after this one are known.
  [[nodiscard]] std::int64_t base() const { return base_; }
  [[nodiscard]] std::int64_t revision() const { return base_ + std::ssize(revisions_); }
  [[nodiscard]] const std::vector<Version>& ChangesOf(std::int64_t revision) const {
    return revisions_.at(revision - base_ - 1).changes;
  }
  [[nodiscard]] Instant TimeOf(std::int64_t revision) const {
    return revisions_.at(revision - base_ - 1).applied;
  }
  // The newest that had been applied before then.
  [[nodiscard]] std::int64_t RevisionBefore(Instant when) const;

  // The keys that exist at a revision, in order.
  [[nodiscard]] std::vector<Version> Range(const KeyRange& range, std::int64_t revision) const;
  // The same for one key, or for all if `key` is empty.
  [[nodiscard]] std::vector<Version> StateAt(const std::string& key, std::int64_t revision) const;

 private:
  struct Entry {
    std::vector<Version> changes;
    Instant applied;
  };

  std::int64_t base_ = 1;
  Instant base_time_;
  std::vector<Entry> revisions_;
  std::map<std::string, std::map<std::int64_t, Version>> by_key_;
};
}  // namespace holdfast::sim
