#pragma once
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/api/record.h"

namespace holdfast {
// Sums over a set of keys.
struct Totals {
  // Roughly what one version costs beyond its key and value: header, allocator, index and history.
  static constexpr std::int64_t kOverhead = 128;

  std::int64_t keys = 0;   // The keys that exist at the newest revision.
  std::int64_t bytes = 0;  // The size of those keys and their values.
  std::int64_t held = 0;   // Memory, with history. Unlike the others, it differs between members.

  [[nodiscard]] std::int64_t live() const { return bytes + keys * kOverhead; }
  [[nodiscard]] std::int64_t history() const { return held - live(); }
  Totals& operator+=(const Totals& other) {
    keys += other.keys;
    bytes += other.bytes;
    held += other.held;
    return *this;
  }
  Totals operator-(const Totals& other) const {
    return {keys - other.keys, bytes - other.bytes, held - other.held};
  }
};

// What a record counts against a tenant's quota.
inline std::int64_t PayloadSize(const Record& record) {
  return static_cast<std::int64_t>(record.key().size() + record.value_size());
}

// What a record counts against the cluster's quota.
inline std::int64_t MemorySize(const Record& record) {
  return PayloadSize(record) + Totals::kOverhead;
}

// The versions of one key, deletions included. It takes only two words, as most keys have one
// version.
class KeyVersions {
 public:
  explicit KeyVersions(RecordPtr first) : newest_(std::move(first)) {}

  void Add(RecordPtr record);
  // The key must have more than one version.
  void DropOldest();

  [[nodiscard]] std::string_view key() const { return newest_->key(); }
  [[nodiscard]] const Record& newest() const { return *newest_; }
  [[nodiscard]] bool single() const { return older_ == nullptr; }
  // Null if the key did not exist then.
  [[nodiscard]] const Record* At(Revision revision) const;
  // Visits the versions from `revision` on, deletions included, each with the one before it, until
  // `visit` returns false.
  void VisitFrom(Revision revision,
                 absl::FunctionRef<bool(const Record& record, const Record* before)> visit) const;
  // Visits the versions up to `revision`, the newest first, until `visit` returns false.
  void VisitBack(Revision revision, absl::FunctionRef<bool(const Record&)> visit) const;
  [[nodiscard]] Totals totals() const;

 private:
  struct Older {
    std::vector<RecordPtr> records;  // Oldest first, starting at `first`.
    std::size_t first = 0;
    std::int64_t held = 0;
  };

  RecordPtr newest_;
  std::unique_ptr<Older> older_;
};
}  // namespace holdfast
