#include "core/cluster/peer_admission.h"

#include <algorithm>

#include "core/auth/secrets.h"
#include "core/base/checksum.h"
#include "core/cluster/join_proof.h"
#include "core/cluster/profile.h"
#include "core/peer/peer_urls.h"

namespace holdfast {
bool PeerAdmission::Admit(const Envelope& envelope) {
  const peer::PeerMessage& message = envelope.message;
  if (message.has_join_request()) OnJoinRequest(message.join_request());
  if (envelope.cluster != transport_.cluster() || envelope.from == raft_.self()) return false;
  if (message.has_refusal()) {
    told_removed_ |=
        envelope.to == raft_.self() && message.refusal().reason() == peer::Refusal::REMOVED;
    return false;
  }
  if (raft_.applied_membership().WasRemoved(envelope.from)) {
    if (message.has_ping())
      transport_.SendTo(message.ping().url(), envelope.from,
                        MakeRefusal(peer::Refusal::REMOVED, {}));
    return false;
  }
  if (message.has_ping() && (envelope.to == raft_.self() || envelope.to == kNoMember))
    transport_.Learn(envelope.from, message.ping().url(), message.ping().movable());
  if (envelope.to != raft_.self()) return false;
  // A member whose log lags must follow a leader, and vote for a candidate, that it does not list
  // yet (thesis, 4.1). None of these messages reads the state.
  if (envelope.raft || message.has_ping() || message.has_install_snapshot() ||
      message.has_rejection())
    return true;
  return raft_.membership().Find(envelope.from) != nullptr ||
         raft_.applied_membership().Find(envelope.from) != nullptr;
}

Status PeerAdmission::CheckJoiner(const peer::JoinRequest& request) const {
  const auto refused = [](const char* why) { return Error(Code::kFailedPrecondition, why); };
  if (request.seed() != 0 && request.seed() != identity_.record.seed()) {
    return refused(
        "it holds a restored backup, and its peers are in a running cluster: stop and empty them "
        "all first");
  }
  // As in etcd, --initial-cluster-state=existing needs no token.
  const bool needs_no_token = !request.join() && request.founders() == 0 &&
                              request.token() == Checksum(MemberOptions().initial_cluster_token);
  if (const std::uint64_t token = identity_.Token();
      token != 0 && request.token() != token && !needs_no_token) {
    return refused("its peers are in a cluster with a different --initial-cluster-token");
  }
  // The operator has added this one by hand.
  const MemberInfo* listed = FindByUrls(raft_.membership(), ToList(request.peer_urls()));
  if (!request.join() && listed != nullptr && listed->data_dir_id == 0) return {};
  if (!options_.join_token.empty()) {
    const bool by_certificate = options_.peer_certificates_admit && request.join_proof().empty();
    if (by_certificate || SameSecret(JoinProof(options_.join_token, request), request.join_proof()))
      return {};
    return refused("its --join-token is missing or is not the cluster's");
  }
  // With no proof, only a plain-text trial on one machine may grow by itself.
  const bool trial = options_.self_managed() && OnLoopback(options_) &&
                     options_.peer_urls.front().starts_with("http:");
  if (!request.join() || options_.peer_certificates_admit || trial) return {};
  return refused(
      "the cluster takes joiners only once its members have a --join-token, certificates from "
      "`holdfast cert`, or --peer-cert-allowed-cn or --peer-cert-allowed-hostname");
}

void PeerAdmission::OnJoinRequest(const peer::JoinRequest& request) {
  const std::uint64_t directory = request.directory();
  if (request.peer_urls().empty() || directory == 0) return;
  const std::string& url = request.peer_urls(0);
  // A member's id goes with its directory, never with its address: one that comes back empty has
  // forgotten its votes and its log (thesis, 3.8).
  const Membership& membership = raft_.applied_membership();
  if (const auto it = std::ranges::find(membership.members, directory, &MemberInfo::data_dir_id);
      it != membership.members.end()) {
    peer::PeerMessage message;
    peer::JoinResponse& response = *message.mutable_join_response();
    response.set_directory(directory);
    response.set_cluster(Raw(transport_.cluster()));
    response.set_member(Raw(it->id));
    response.set_bootstrap_record(identity_.stored.bootstrap_record);
    return transport_.SendTo(url, kNoMember, message);
  }
  const auto refuse = [this, url, directory](peer::Refusal::Reason reason,
                                             const std::string& text) {
    peer::PeerMessage message = MakeRefusal(reason, text);
    message.mutable_refusal()->set_directory(directory);
    transport_.SendTo(url, kNoMember, message);
  };
  if (const Status allowed = CheckJoiner(request); !allowed.ok()) {
    env_.log.Warn("refusing " + Quoted(url) + ": " + allowed.error().message);
    return refuse(peer::Refusal::NOT_ADMITTED, allowed.error().message);
  }
  refuse(peer::Refusal::NOT_YET, {});
  if (admitting_.size() >= kMaxAdmissions || !admitting_.insert(directory).second) return;
  peer::ConfChange change;
  change.set_kind(peer::ConfChange::ADMIT);
  change.set_id(env_.RandomId());
  change.set_directory(directory);
  change.set_may_join(request.join());
  *change.mutable_peer_urls() = request.peer_urls();
  *change.mutable_profile() = request.profile();
  node_.Propose(EntryKind::kMembership, change.SerializeAsString(), nullptr, /*urgent=*/true,
                [this, directory, refuse](const Result<Outcome>& outcome) {
                  admitting_.erase(directory);
                  if (!outcome.ok() && outcome.error().code == Code::kFailedPrecondition)
                    refuse(peer::Refusal::NOT_ADMITTED, outcome.error().ToString());
                });
}
}  // namespace holdfast
