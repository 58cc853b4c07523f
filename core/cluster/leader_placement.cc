#include "core/cluster/leader_placement.h"

#include <fmt/core.h>

#include <tuple>

namespace holdfast {
namespace {
struct Contrast {
  const peer::Condition& ours;
  const peer::Condition& theirs;
  std::int64_t extra_priority;  // Theirs, less ours.

  // A busy process measures its own delay into every link, and would take that to its successor.
  [[nodiscard]] Duration noise() const { return 4 * Duration(ours.lag()); }
  [[nodiscard]] bool sound() const {
    return theirs.reach() >= ours.reach() && !Slower(theirs.sync(), ours.sync(), 4, 100ms);
  }
  static bool Slower(std::int64_t one, std::int64_t other, double factor, Duration margin) {
    return static_cast<double>(one) >
           factor * static_cast<double>(other) + static_cast<double>(margin.count());
  }
};
}  // namespace

struct LeaderPlacement::Reason {
  std::string_view text;
  Duration lasting;
  bool our_fault;
  bool (*holds)(const Contrast&);
};

std::optional<LeaderPlacement::Rival> LeaderPlacement::BestRival(const Reason& reason) const {
  const raft::Raft& raft = context_.raft;
  const auto merit = [&](const Rival& rival) {
    return std::tuple(!rival.condition->penalised(), rival.condition->reach(),
                      rival.member->profile.leader_priority,
                      -(rival.condition->best_quorum() + rival.condition->sync()) / 2000,
                      raft.leading()->followers.at(rival.member->id).match);
  };
  std::optional<Rival> best;
  for (const MemberInfo& member : context_.membership().members) {
    const FailureDetector::Link* link = links_.Up(member.id);
    if (member.learner || link == nullptr || link->condition.unable()) continue;
    const raft::Progress& progress = raft.leading()->followers.at(member.id);
    if (progress.probing || progress.match < raft.log().base() ||
        raft.log().BytesBetween(progress.match, raft.log().last()) >
            raft::Raft::kMaxInFlightBytes) {
      continue;  // Writes would wait too long for it to catch up.
    }
    const Contrast contrast{
        vitals_.condition(), link->condition,
        std::int64_t{member.profile.leader_priority} - context_.options.leader_priority};
    const Rival rival{&member, &link->condition};
    if (reason.holds(contrast) && (!best || merit(rival) > merit(*best))) best = rival;
  }
  return best;
}

void LeaderPlacement::Review() {
  static constexpr std::array<Reason, kReasons> kTable{{
      {"this member is stopping or cannot serve", 0s, false,
       [](const Contrast& c) { return c.ours.unable(); }},
      {"its disk is much quicker", 500ms, true,
       [](const Contrast& c) {
         return c.sound() && Contrast::Slower(c.ours.sync(), c.theirs.sync(), 4, 100ms + c.noise());
       }},
      {"our links are losing or delaying packets", 100ms, true,
       [](const Contrast& c) {
         return c.sound() && !c.theirs.penalised() &&
                Contrast::Slower(c.ours.recent_quorum() - c.ours.best_quorum(),
                                 c.theirs.recent_quorum(), 2, 25ms + c.noise());
       }},
      {"it reaches members that we do not", 3s, true,
       [](const Contrast& c) { return c.sound() && c.theirs.reach() > c.ours.reach(); }},
      {"it has a higher leader priority", 2s, false,
       [](const Contrast& c) { return c.theirs.steady() && c.sound() && c.extra_priority > 0; }},
      {"it has a quicker majority", 15s, false,
       [](const Contrast& c) {
         return c.theirs.steady() && c.sound() && c.extra_priority == 0 &&
                Contrast::Slower(c.ours.best_quorum(), c.theirs.best_quorum(), 1.4,
                                 2ms + c.noise());
       }},
  }};
  const raft::Leader* leader = context_.raft.leading();
  if (leader == nullptr || leader->successor != kNoMember) {
    since_ = {};
    return;
  }
  for (std::size_t i = 0; i < kReasons; ++i) {
    const Reason& reason = kTable[i];
    const std::optional<Rival> rival = BestRival(reason);
    if (!rival) {
      since_[i].reset();
      continue;
    }
    // The rival's report is half a round trip old, and may be about to get as bad as ours.
    const Duration lasting = reason.lasting == 0s ? 0s : reason.lasting + 2 * links_.span();
    const Instant since = since_[i].value_or(context_.now);
    since_[i] = since;
    if (context_.now - since < lasting) continue;
    context_.Announce(event::kHandover, LogLevel::kInfo,
                      fmt::format("handing the leadership to {}: {}",
                                  context_.NameOf(rival->member->id), reason.text));
    if (reason.our_fault) vitals_.Penalise();
    context_.raft.TransferLeadership(rival->member->id);
    return;
  }
}
}  // namespace holdfast
