#include "core/api/reports/failure_tolerance.h"

#include <algorithm>
#include <bit>
#include <set>
#include <string>
#include <vector>

namespace holdfast {
namespace {
namespace hf = holdfastpb;

// One bit for each sound voter. A cluster has at most nine.
using VoterSet = std::uint32_t;
constexpr std::size_t kMaxVoters = 16;

bool ListsAsDown(const hf::MemberView& member, const hf::MemberView& peer) {
  return std::ranges::any_of(member.links(), [&](const hf::LinkView& link) {
    return link.peer_id() == peer.id() && !link.up();
  });
}

class VoterGraph {
 public:
  explicit VoterGraph(const hf::DescribeResponse& view)
      : voters_(static_cast<int>(std::ranges::count_if(view.members(), Votes))) {
    for (const hf::MemberView& member : view.members()) {
      if (Votes(member) && member.sound() && sound_.size() < kMaxVoters) sound_.push_back(&member);
    }
    for (const hf::MemberView* one : sound_) {
      reach_.push_back(Select([&](const hf::MemberView& other) {
        return !ListsAsDown(*one, other) && !ListsAsDown(other, *one);
      }));
    }
  }

  [[nodiscard]] int voters() const { return voters_; }
  [[nodiscard]] const std::vector<const hf::MemberView*>& sound() const { return sound_; }

  [[nodiscard]] VoterSet Select(const std::function<bool(const hf::MemberView&)>& pick) const {
    VoterSet group = 0;
    for (std::size_t i = 0; i < sound_.size(); ++i)
      group |= pick(*sound_[i]) ? VoterSet{1} << i : 0;
    return group;
  }

  [[nodiscard]] bool Survives(VoterSet lost) const {
    for (std::size_t i = 0; i < sound_.size(); ++i) {
      if ((lost >> i & 1) == 0 && std::popcount(reach_[i] & ~lost) > voters_ / 2) return true;
    }
    return false;
  }

  // The fewest failures that could stop it.
  [[nodiscard]] int FatalFailures() const {
    int fewest = static_cast<int>(sound_.size());
    for (VoterSet lost = 0; lost < VoterSet{1} << sound_.size(); ++lost) {
      if (std::popcount(lost) < fewest && !Survives(lost)) fewest = std::popcount(lost);
    }
    return fewest;
  }

 private:
  int voters_;
  std::vector<const hf::MemberView*> sound_;
  std::vector<VoterSet> reach_;  // Of each, itself included.
};
}  // namespace

bool Votes(const hf::MemberView& member) {
  return member.role() == "leader" || member.role() == "follower";
}

bool Survives(const hf::DescribeResponse& view,
              const std::function<bool(const hf::MemberView&)>& lost) {
  const VoterGraph graph(view);
  return graph.Survives(graph.Select(lost));
}

void DescribeFailureTolerance(hf::DescribeResponse& view) {
  const VoterGraph graph(view);
  view.set_voters(static_cast<std::uint32_t>(graph.voters()));
  view.set_sound_voters(static_cast<std::uint32_t>(graph.sound().size()));
  if (!graph.Survives(0)) return;
  view.set_failures_tolerated(static_cast<std::uint32_t>(graph.FatalFailures() - 1));
  std::set<std::string> zones;
  for (const hf::MemberView* member : graph.sound()) zones.insert(member->zone());
  zones.erase("");
  for (const std::string& zone : zones) {
    const VoterSet lost =
        graph.Select([&](const hf::MemberView& member) { return member.zone() == zone; });
    if (!graph.Survives(lost)) view.add_critical_zones(zone);
  }
}
}  // namespace holdfast
