#pragma once
#include <set>

#include "core/health/failure_detector.h"
#include "core/replication/proposal_queue.h"

namespace holdfast {
// Decides who this member talks to. It welcomes newcomers that have a place, turns away other
// clusters and removed members, and heeds it when this member is turned away itself.
class PeerAdmission {
 public:
  // Newcomers whose places are being asked for at once. Others ask again.
  static constexpr std::size_t kMaxAdmissions = 32;

  PeerAdmission(Context& context, const FailureDetector& links, ProposalQueue& proposals)
      : context_(context), links_(links), proposals_(proposals), started_(context.now) {}

  // True if the letter is from a fellow member, and for the rest of the replica.
  bool Screen(const Envelope& envelope);
  // Publishes this member's profile or address when the membership has an old one.
  void Review();

  [[nodiscard]] bool removed() const;
  // Set once this member's cluster has turned out to be a usurper: what happened.
  [[nodiscard]] const std::string& fenced() const { return fenced_; }

  bool caught_up = false;

 private:
  void OnInquiry(const peer::Inquiry& inquiry);
  [[nodiscard]] Status Vet(const peer::Inquiry& inquiry) const;
  void OnForeigner(const Envelope& envelope);
  [[nodiscard]] peer::Claim OwnClaim(bool met_by_join_name) const;
  void SendClaim(const std::string& url, bool met_by_join_name, bool reply);
  void OnClaim(const peer::Claim& claim);
  [[nodiscard]] bool GivesWayToSuccessor(MemberId survivor) const;
  void OnRefusal(const Envelope& envelope);
  void Refuse(const std::string& url, MemberId to, peer::Refusal::Reason reason,
              const std::string& text, std::uint64_t directory = 0);

  Context& context_;
  const FailureDetector& links_;
  ProposalQueue& proposals_;
  Instant started_;
  Instant had_leader_ = kNever;
  std::string fenced_;
  std::set<std::uint64_t> admitting_;
  std::set<std::string> foreign_urls_;
  bool told_removed_ = false;
  bool publishing_ = false;
  Instant next_publication_;
};

// The checksum of the cluster's --initial-cluster-token, or zero if this member cannot know it.
std::uint64_t ClusterToken(const Context& context);
}  // namespace holdfast
