#pragma once
#include <optional>
#include <set>
#include <string>

#include "core/cluster/cluster_identity.h"
#include "core/cluster/lifecycle.h"

namespace holdfast {
// What a member does on meeting one of another cluster. It refuses it, and the two compare
// descriptors (duplicate_cluster.h). It leaves its own cluster if that is a duplicate, or has been
// given up and recovered from.
class ForeignClusters {
 public:
  ForeignClusters(const MemberOptions& options, const ClusterIdentity& identity, RaftNode& node,
                  const FailureDetector& peers, const Lifecycle& lifecycle,
                  PeerTransport& transport, Logger& log)
      : options_(options),
        identity_(identity),
        node_(node),
        raft_(node.raft()),
        peers_(peers),
        lifecycle_(lifecycle),
        transport_(transport),
        log_(log),
        started_(raft_.now()) {}

  // Takes every message, of any cluster.
  void OnMessage(const Envelope& envelope);
  void Tick();

  // Set once this member's cluster has turned out to be a duplicate: what happened.
  [[nodiscard]] const std::string& fenced() const { return fenced_; }
  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }

 private:
  void OnPing(const Envelope& envelope);
  [[nodiscard]] peer::ClusterDescriptor OwnDescriptor(bool met_by_join_name) const;
  void SendDescriptor(const std::string& url, bool met_by_join_name, bool reply);
  [[nodiscard]] bool MustStopFor(const peer::ClusterDescriptor& descriptor) const;
  void OnDescriptor(const peer::ClusterDescriptor& descriptor);
  [[nodiscard]] Duration TimeWithoutLeader() const;
  [[nodiscard]] bool GivesWayToSuccessor(MemberId survivor) const;
  void OnRefusal(ClusterId cluster, const peer::Refusal& refusal);

  const MemberOptions& options_;
  const ClusterIdentity& identity_;
  RaftNode& node_;
  const raft::Raft& raft_;
  const FailureDetector& peers_;
  const Lifecycle& lifecycle_;
  PeerTransport& transport_;
  Logger& log_;
  const Instant started_;
  std::optional<Instant> had_leader_;
  Instant next_probe_;
  bool confirming_ = false;
  std::set<std::string> foreign_urls_;  // Of voters, where another cluster answers.
  std::string fenced_;
  std::optional<Exit> exit_;
};
}  // namespace holdfast
