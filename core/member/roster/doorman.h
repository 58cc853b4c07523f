#pragma once
#include <set>

#include "core/member/health/links.h"
#include "core/member/proposals.h"

namespace holdfast {
// Decides who this member talks to. It welcomes newcomers that have a place, turns away other
// clusters and removed members, and heeds it when this member is turned away itself.
class Doorman {
 public:
  // Newcomers whose places are being asked for at once. Others ask again.
  static constexpr std::size_t kMaxAdmissions = 32;

  Doorman(Context& context, const Links& links, Proposals& proposals)
      : context_(context), links_(links), proposals_(proposals) {}

  // True if the letter is from a fellow member, and for the rest of the replica.
  bool Screen(const Letter& letter);
  // Publishes this member's profile or address when the membership has an old one.
  void Review();

  [[nodiscard]] bool removed() const;

 private:
  void OnInquiry(const peer::Inquiry& inquiry);
  [[nodiscard]] Status Vet(const peer::Inquiry& inquiry) const;
  void OnForeigner(const Letter& letter);
  void OnRefusal(const Letter& letter);
  void Refuse(const std::string& url, MemberId to, peer::Refusal::Reason reason,
              const std::string& text, std::uint64_t directory = 0);

  Context& context_;
  const Links& links_;
  Proposals& proposals_;
  std::set<std::uint64_t> admitting_;
  std::set<std::string> foreign_urls_;
  bool told_removed_ = false;
  bool publishing_ = false;
  Instant next_publication_;
};
}  // namespace holdfast
