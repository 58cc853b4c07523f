#pragma once
#include <optional>
#include <string>

#include "core/base/histogram.h"
#include "core/env/env.h"
#include "core/env/member_options.h"
#include "core/peer/ancestors.h"
#include "core/peer/event_log.h"
#include "core/peer/peer_transport.h"
#include "core/raft/raft.h"
#include "core/storage/identity_file.h"

namespace holdfast {
// Counted for /metrics by the parts that see it happen.
struct Meters {
  Histogram<1000, 14> log_syncs;
  std::uint64_t log_bytes = 0;
  std::uint64_t proposals_failed = 0;  // Refused for want of room, or waited for in vain.
};

// What the parts of a replica share. The replica alone moves `now`, `applied` and `timing`, and
// the healer the four fields from `copied_from` on.
struct Context {
  const MemberOptions& options;
  const Env& world;
  const storage::MemberIdentity identity;
  const peer::BootstrapRecord charter;
  const std::uint64_t process;  // Random for each run.
  raft::Raft raft;
  PeerTransport post;
  Instant now;
  LogIndex applied;
  raft::Timing timing;
  std::optional<Exit> exit;
  // The state is a copy of that member's, and has not yet matched another's.
  MemberId copied_from{};
  // The state is not to be trusted, applied to or passed on until it has been replaced.
  bool corrupt = false;
  std::uint64_t repairs = 0;
  std::string last_repair;
  std::string backup_problem{};
  Meters meters{};
  EventLog chronicle{};

  [[nodiscard]] MemberId self() const { return identity.member; }
  [[nodiscard]] Logger& log() const { return world.log; }
  // The latest, which may not be committed.
  [[nodiscard]] const Membership& membership() const { return raft.log().membership(); }
  [[nodiscard]] const Membership& applied_membership() const {
    return raft.log().MembershipAt(applied);
  }
  // For a log line.
  [[nodiscard]] std::string NameOf(MemberId id) const;
  // Since 1970. It is for showing: nothing may be decided by it.
  [[nodiscard]] Duration wall_time() const;
  // Adds to the cluster's record of events. Announce also writes the text to the log.
  void Record(std::string_view kind, LogLevel level, const std::string& text);
  void Announce(std::string_view kind, LogLevel level, const std::string& text);
  // How long a caller waits for a write or a barrier.
  [[nodiscard]] Duration patience() const { return 5s + 4 * timing.election; }
  // How long an election may go on before the member says that it has no leader.
  [[nodiscard]] Duration leaderless_after() const { return 1s + 3 * timing.election; }
};

// Such as "1.5 ms".
std::string Milliseconds(Duration duration);
}  // namespace holdfast
