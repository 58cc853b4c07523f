#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/ids.h"

namespace holdfast {
// What a member says about itself each time it starts.
struct MemberProfile {
  std::string name;  // Empty until the member has first started.
  std::vector<std::string> client_urls;
  std::string zone;
  std::int32_t leader_priority = 0;
  std::uint32_t feature_level = 0;  // The highest that its program understands.

  bool operator==(const MemberProfile&) const = default;
};

struct MemberInfo {
  MemberId id{};
  bool learner = false;
  // A learner that was added as a voter. It gets its vote once it has caught up, so that adding a
  // member never costs the cluster its quorum.
  bool joining = false;
  // A learner that serves clients, and is given a vote whenever the cluster is short of one.
  bool standby = false;
  std::vector<std::string> peer_urls;
  MemberProfile profile;
  // The random id of the data directory that it first started on; 0 until then. A member that comes
  // back on another directory has forgotten its votes and its log, and must not vote.
  std::uint64_t data_dir_id = 0;

  bool operator==(const MemberInfo&) const = default;
};

// Who is in the cluster. Each membership entry in the log holds a whole one.
struct Membership {
  static constexpr std::size_t kMaxVoters = 9;
  static constexpr std::size_t kMaxLearners = 32;
  static constexpr std::size_t kMaxRemoved = 1024;

  std::vector<MemberInfo> members;  // In order of id.
  std::vector<MemberId> removed;    // The latest kMaxRemoved, oldest first.
  // Behaviour of a higher level waits until every member has it. It never falls.
  std::uint32_t feature_level = 1;

  bool operator==(const Membership&) const = default;
  [[nodiscard]] const MemberInfo* Find(MemberId id) const;
  [[nodiscard]] bool IsVoter(MemberId id) const;
  [[nodiscard]] bool WasRemoved(MemberId id) const;
  // For a log line.
  [[nodiscard]] std::string NameOf(MemberId id) const;
  [[nodiscard]] std::size_t voters() const;
  [[nodiscard]] std::size_t quorum() const { return voters() / 2 + 1; }

  // Adds the member, or replaces the one with its id.
  void Put(MemberInfo member);
  void Remove(MemberId id);

  [[nodiscard]] std::string Encode() const;
  static std::optional<Membership> Decode(std::string_view bytes);
};
}  // namespace holdfast
