#pragma once
#include <deque>

#include "core/cluster/autopilot.h"

namespace holdfast {
// The leader's work on the membership. It makes one change at a time, and none that would leave the
// cluster without a majority that it can reach.
class ConfChanger {
 public:
  // Past it a change is dropped, and its proposer sends it again.
  static constexpr std::size_t kMaxQueued = 64;

  ConfChanger(Context& context, const FailureDetector& links) : context_(context), links_(links) {}

  bool Enqueue(MemberId proposer, Origin origin, std::string_view change);
  void Flush();
  // Each heartbeat: makes a change that nobody asked for, if one is due.
  void Review();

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
  void Announce(const peer::Change& change, const Membership& next);
  void Propose(Origin origin, const Membership& next);

  Context& context_;
  const FailureDetector& links_;
  Autopilot staffing_{context_, links_};
  std::deque<Queued> queue_;
};
}  // namespace holdfast
