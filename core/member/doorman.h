#pragma once
#include <set>

#include "core/member/proposals.h"

namespace holdfast {
// Decides who this member talks to. It welcomes newcomers that have a place, turns away other
// clusters and removed members, and heeds it when this member is turned away itself.
class Doorman {
 public:
  // Newcomers whose places are being asked for at once. Others ask again.
  static constexpr std::size_t kMaxAdmissions = 32;

  Doorman(Context& context, Proposals& proposals) : context_(context), proposals_(proposals) {}

  // True if the letter is from a fellow member, and for the rest of the replica.
  bool Screen(const Letter& letter);
  // Publishes this member's profile when the membership has an old one.
  void Review();

  [[nodiscard]] bool removed() const;

 private:
  void OnInquiry(const peer::Inquiry& inquiry);
  void OnRefusal(const Letter& letter);
  void Refuse(const std::string& url, MemberId to, peer::Refusal::Reason reason,
              const std::string& text, std::uint64_t directory = 0);

  Context& context_;
  Proposals& proposals_;
  std::set<std::uint64_t> admitting_;
  std::set<std::string> foreign_urls_;
  bool told_removed_ = false;
  bool publishing_ = false;
};
}  // namespace holdfast
