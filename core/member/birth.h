#pragma once
#include <map>
#include <optional>
#include <string>

#include "core/member/context.h"

namespace holdfast {
// How a member with an empty data directory gets an identity. It asks the members of
// --initial-cluster until one of them welcomes it. If all of them turn out to be asking too, the
// one whose name sorts first founds the cluster: only then is it sure that there is none already.
class Birth {
 public:
  Birth(const MemberOptions& options, const World& world, std::uint64_t directory);

  void OnLetter(const Letter& letter);
  // Returns when it next wants a turn.
  Instant Turn(Instant now);

  [[nodiscard]] const std::optional<disk::Identity>& identity() const { return identity_; }
  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }
  // Such as "waiting for "m2" to start".
  [[nodiscard]] std::string Awaited() const;

 private:
  void OnInquiry(const peer::Inquiry& inquiry);
  void Found();

  const MemberOptions& options_;
  const World& world_;
  Post post_;
  std::vector<Founder> founders_;  // In order of name.
  peer::Note own_;
  std::map<std::string, peer::Inquiry> asking_;  // By founder's name.
  std::optional<disk::Identity> identity_;
  std::optional<Exit> exit_;
  Instant next_inquiry_;
  std::optional<Instant> next_report_;
};
}  // namespace holdfast
