#pragma once
#include <optional>
#include <string>

#include "core/disk/identity.h"
#include "core/member/charter.pb.h"
#include "core/member/options.h"
#include "core/member/post.h"
#include "core/member/world.h"
#include "core/raft/raft.h"

namespace holdfast {
// What the parts of a replica share. The replica alone moves `now`, `applied` and `timing`, and
// the healer the last four fields.
struct Context {
  const MemberOptions& options;
  const World& world;
  const disk::Identity identity;
  const peer::Charter charter;
  const std::uint64_t process;  // Random for each run.
  raft::Raft raft;
  Post post;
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

  [[nodiscard]] MemberId self() const { return identity.member; }
  [[nodiscard]] Logger& log() const { return world.log; }
  // The latest, which may not be committed.
  [[nodiscard]] const Membership& membership() const { return raft.log().membership(); }
  [[nodiscard]] const Membership& applied_membership() const {
    return raft.log().MembershipAt(applied);
  }
  // For a log line.
  [[nodiscard]] std::string NameOf(MemberId id) const;
  // How long a caller waits for a write or a barrier.
  [[nodiscard]] Duration patience() const { return 5s + 4 * timing.election; }
};

// Such as "1.5 ms".
std::string Milliseconds(Duration duration);
}  // namespace holdfast
