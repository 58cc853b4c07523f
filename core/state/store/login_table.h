#pragma once
#include <absl/container/btree_set.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/base/instant.h"
#include "core/state/lease/pinnable_map.h"

namespace holdfast {
// The deadlines of the logins that use has extended beyond the expiry in their tokens. A row grants
// nothing: the token's signature and its user's serial are checked all the same.
class LoginTable {
 public:
  struct Row {
    std::string user;
    ClusterTime deadline;
  };
  using Map = PinnableMap<std::uint64_t, Row>;

  // Beyond these, a further login is not extended.
  static constexpr std::size_t kMaxLogins = 1 << 19;
  static constexpr std::size_t kMaxLoginsOfUser = 1 << 17;

  // One row, in a snapshot and in Op::kExtendLogins.
  static Map::Image Encode(std::uint64_t id, const Row& row);
  // Takes any number of rows, and never moves a deadline back. Returns false at a malformed one.
  bool Extend(std::string_view rows);
  // Removes up to `limit` rows that are due by `time`.
  void Expire(ClusterTime time, std::size_t limit);

  // The start of time if the login has not been extended.
  [[nodiscard]] ClusterTime DeadlineOf(std::uint64_t id) const;
  [[nodiscard]] bool AnyDue(ClusterTime time) const {
    return !by_deadline_.empty() && by_deadline_.begin()->first <= time;
  }
  [[nodiscard]] std::size_t size() const { return by_deadline_.size(); }
  // Zero while it is empty.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  // Reads the encoding of each row as it is now, in slices.
  [[nodiscard]] Map::Reader Pin() const { return {rows_, Encode}; }

 private:
  void Add(std::uint64_t id, Row row);
  void Remove(std::uint64_t id);

  Map rows_;
  absl::btree_set<std::pair<ClusterTime, std::uint64_t>> by_deadline_;
  std::map<std::string, std::size_t> count_by_user_;
  std::uint64_t digest_ = 0;
};
}  // namespace holdfast
