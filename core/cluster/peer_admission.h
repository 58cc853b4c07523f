#pragma once
#include <set>

#include "core/cluster/cluster_identity.h"
#include "core/replication/raft_node.h"

namespace holdfast {
// Decides whose messages this member takes. It also answers requests to join, and tells removed
// members so.
class PeerAdmission {
 public:
  // Joiners whose places are being proposed at once. Others ask again.
  static constexpr std::size_t kMaxAdmissions = 32;

  PeerAdmission(const MemberOptions& options, const Env& env, const ClusterIdentity& identity,
                RaftNode& node, PeerTransport& transport)
      : options_(options),
        env_(env),
        identity_(identity),
        node_(node),
        raft_(node.raft()),
        transport_(transport) {}

  // True if the rest of this member should see the message. It must carry the ids of this cluster
  // and of this member, and not be from a removed one. A sender that is not in the membership may
  // only ping, take part in Raft and act as a leader (thesis, 4.1). Ids are taken on trust: it is
  // the peer port's TLS that keeps strangers out.
  bool Admit(const Envelope& envelope);

  [[nodiscard]] bool removed() const {
    return told_removed_ || raft_.applied_membership().WasRemoved(raft_.self());
  }

 private:
  void OnJoinRequest(const peer::JoinRequest& request);
  [[nodiscard]] Status CheckJoiner(const peer::JoinRequest& request) const;

  const MemberOptions& options_;
  const Env& env_;
  const ClusterIdentity& identity_;
  RaftNode& node_;
  const raft::Raft& raft_;
  PeerTransport& transport_;
  std::set<std::uint64_t> admitting_;  // By directory.
  bool told_removed_ = false;
};
}  // namespace holdfast
