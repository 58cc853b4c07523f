#pragma once
#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "core/api/state_machine.h"
#include "core/base/ids.h"
#include "core/state/lease/pinnable_map.h"

namespace holdfast {
// Client sessions (thesis, 6.3): a proxy can send a write again after a failover, and it is applied
// once. A session belongs to the user who opened it, so nobody else can read its answers or
// acknowledge them.
//
// If an answer is dropped to keep within the bounds, a retry fails as timed out. The write is never
// applied again.
class SessionTable {
  struct Session;

 public:
  using Map = PinnableMap<std::uint64_t, Session>;

  static constexpr Duration kIdleLife = 10min;
  static constexpr std::size_t kMaxSessions = 1 << 18;
  static constexpr std::size_t kMaxSessionsOfUser = 1 << 15;  // Root has no such limit.
  static constexpr std::size_t kMaxAnswers = 1 << 16;         // In one session.
  static constexpr std::size_t kMaxAnswerBytes = 256 << 10;
  static constexpr std::size_t kMaxBytesOfUser = 64 << 20;

  // Fails with errors::kTooManyRequests at a bound.
  Status Open(std::uint64_t id, std::string_view user, bool root, ClusterTime now);
  // Runs `apply` unless the stamp has been seen, and gives the same answer each time.
  Result<Outcome> Once(const SessionStamp& stamp, std::string_view user, ClusterTime now,
                       absl::FunctionRef<Result<Outcome>()> apply);
  // Closes up to `limit` sessions that are due by `time`.
  void Expire(ClusterTime time, std::size_t limit);
  // Closes a deleted user's sessions, so that a later user of that name cannot read their answers.
  void CloseAllOf(std::string_view user);

  [[nodiscard]] bool AnyDue(ClusterTime time) const {
    return !by_deadline_.empty() && by_deadline_.begin()->first <= time;
  }
  [[nodiscard]] std::size_t size() const { return sessions_.all().size(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  // Reads the encoding of each session as it is now, in slices.
  [[nodiscard]] Map::Reader Pin() const { return {sessions_, Encode}; }
  bool Restore(std::string_view encoded);

 private:
  struct Usage {
    absl::btree_set<std::uint64_t> sessions;
    std::size_t bytes = 0;
  };
  struct Session {
    std::uint64_t id = 0;
    std::string user;
    Usage* usage = nullptr;
    ClusterTime deadline;
    std::uint64_t floor = 0;
    absl::btree_map<std::uint64_t, std::string> answers;  // An answer too large to keep is empty.
    std::uint64_t hash = 0;                               // A hash of all but the answers.
  };

  static Map::Image Encode(std::uint64_t id, const Session& session);
  Session& Add(std::uint64_t id, std::string_view user, ClusterTime deadline, std::uint64_t floor);
  void Close(std::uint64_t id);
  void Keep(Session& session, std::uint64_t sequence, std::string answer);
  void ForgetOldest(Session& session);
  void Rehash(Session& session);

  Map sessions_;
  absl::btree_set<std::pair<ClusterTime, std::uint64_t>> by_deadline_;
  std::map<std::string, Usage, std::less<>> usages_;
  std::size_t bytes_ = 0;
  std::uint64_t digest_ = 0;
};
}  // namespace holdfast
