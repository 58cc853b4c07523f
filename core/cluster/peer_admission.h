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
      : context_(context), links_(links), proposals_(proposals) {}

  // True if the letter is from a fellow member, and for the rest of the replica.
  bool Screen(const Envelope& envelope);
  // Publishes this member's profile or address when the membership has an old one.
  void Review();

  [[nodiscard]] bool removed() const;

 private:
  void OnInquiry(const peer::Inquiry& inquiry);
  [[nodiscard]] Status Vet(const peer::Inquiry& inquiry) const;
  void OnForeigner(const Envelope& envelope);
  void OnRefusal(const Envelope& envelope);
  void Refuse(const std::string& url, MemberId to, peer::Refusal::Reason reason,
              const std::string& text, std::uint64_t directory = 0);

  Context& context_;
  const FailureDetector& links_;
  ProposalQueue& proposals_;
  std::set<std::uint64_t> admitting_;
  std::set<std::string> foreign_urls_;
  bool told_removed_ = false;
  bool publishing_ = false;
  Instant next_publication_;
};
}  // namespace holdfast
