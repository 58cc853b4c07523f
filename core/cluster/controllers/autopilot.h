#pragma once
#include <optional>
#include <string>

#include "core/cluster/cluster_view.h"

namespace holdfast {
// The membership changes that a leader makes unasked. It gives votes to members that have caught up
// (thesis, 4.2.1), keeps --voters of them spread over the zones, replaces the dead and raises the
// feature level.
class Autopilot {
 public:
  struct Change {
    Membership next;
    std::string why;
    bool removal = false;
  };

  // `founders` is the number of voters that the cluster began with.
  Autopilot(const MemberOptions& options, std::size_t founders);

  // Call it only while Raft allows a change, and make the change that it returns. There is at most
  // one (thesis, 4.1), and never one that would leave the leader without a majority.
  std::optional<Change> Tick(const ClusterView& cluster);

 private:
  [[nodiscard]] std::optional<Change> Promotion(const ClusterView& cluster) const;
  [[nodiscard]] std::optional<Change> Removal(const ClusterView& cluster) const;
  [[nodiscard]] std::optional<Change> Demotion(const ClusterView& cluster) const;
  [[nodiscard]] std::optional<Change> Upgrade(const ClusterView& cluster) const;
  [[nodiscard]] bool Dead(const ClusterView& cluster, const MemberInfo& member) const;
  [[nodiscard]] std::size_t VotersIn(const ClusterView& cluster, const std::string& zone) const;

  const MemberOptions& options_;
  const std::size_t wanted_voters_;
  Instant last_removal_;
};
}  // namespace holdfast
