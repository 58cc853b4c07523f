#pragma once
#include <deque>
#include <functional>

#include "core/member/links.h"

namespace holdfast {
// The leader's work on the membership. It makes one change at a time, and none that would leave the
// cluster without a majority that it can reach.
class Roster {
 public:
  // Past it a change is dropped, and its proposer sends it again.
  static constexpr std::size_t kMaxQueued = 64;

  using Reject = std::function<void(MemberId, const peer::Note&)>;

  Roster(Context& context, const Links& links, Reject reject)
      : context_(context), links_(links), reject_(std::move(reject)) {}

  bool Enqueue(MemberId proposer, Origin origin, std::string_view change);
  void Flush();

 private:
  struct Queued {
    Term term;
    MemberId proposer{};
    Origin origin;
    peer::Change change;
  };
  [[nodiscard]] Result<Membership> Apply(const peer::Change& change) const;
  Status Add(MemberInfo member, Membership& next) const;
  Status Admit(const peer::Change& change, Membership& next) const;
  Status CheckMajority(const Membership& next) const;
  [[nodiscard]] bool CaughtUp(MemberId id) const;
  void PromoteJoiner();
  void Propose(Origin origin, const Membership& next);

  Context& context_;
  const Links& links_;
  Reject reject_;
  std::deque<Queued> queue_;
};
}  // namespace holdfast
