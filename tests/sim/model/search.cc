#include "tests/sim/model/search.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/base/check.h"
#include "core/base/feature_level.h"

namespace holdfast::model {
namespace {
constexpr std::size_t kMaxHosts = 5;

Membership MembershipOf(std::string_view roles) {
  Membership membership;
  membership.feature_level = kFeatureLevel;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (roles[i] != '-') membership.Put({.id = MemberId{i + 1}, .learner = roles[i] == 'l'});
  }
  return membership;
}

struct ClusterState {
  std::array<Hosts::Id, kMaxHosts> hosts{};
  std::array<char, 5> committed{};  // The term of each entry that any member has committed.
  std::uint8_t commit_index = 0;
  std::uint8_t read_must_see = 0;
  std::uint8_t happened = 0;  // One bit for each of the scenario's events.

  [[nodiscard]] std::string_view committed_terms() const {
    return {committed.data(), commit_index};
  }
  bool operator==(const ClusterState&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ClusterState& state) {
    static_assert(std::has_unique_object_representations_v<ClusterState>);
    return Hash::combine_contiguous(std::move(hash), reinterpret_cast<const char*>(&state),
                                    sizeof(state));
  }
};

class Searcher {
 public:
  explicit Searcher(const Scenario& scenario)
      : scenario_(scenario),
        size_(scenario.founders.size()),
        hosts_(MembershipOf(scenario.changed)) {}

  Findings Run() {
    const ClusterState first = Settled();
    for (std::size_t at = 0; at < scenario_.cut.size(); at += 3)
      cut_.at(scenario_.cut[at] - '1').at(scenario_.cut[at + 1] - '1') = true;
    findings_ = {.violation = findings_.violation};
    Visit(first);
    findings_.states = seen_.size();
    return findings_;
  }

 private:
  // Member 1 is elected, and everything arrives.
  ClusterState Settled() {
    ClusterState state;
    for (std::size_t i = 0; i < size_; ++i)
      state.hosts.at(i) = hosts_.Start(MemberId{i + 1}, MembershipOf(scenario_.founders));
    const auto happens = [&](std::size_t host, Event event) {
      const std::vector<Hosts::Move>& moves = hosts_.Moves(state.hosts[host]);
      const auto move = std::ranges::find(moves, event, &Hosts::Move::event);
      if (move != moves.end()) Apply(host, *move, state);
      return move != moves.end();
    };
    for (bool busy = happens(0, Event::kCampaign); busy;) {
      busy = false;
      for (std::size_t i = 0; i < size_; ++i)
        busy |= happens(i, Event::kSync) || happens(i, Event::kReceive);
    }
    HOLDFAST_CHECK(state.commit_index == 1);
    for (std::size_t i = 0; i < size_; ++i) state.hosts[i] = hosts_.WithoutMessages(state.hosts[i]);
    return state;
  }

  bool MayHappen(std::size_t host, Event event, ClusterState& state) const {
    if (event >= Event::kSync) return true;
    for (std::size_t i = 0; i < scenario_.events.size(); ++i) {
      const Scenario::Outside& outside = scenario_.events[i];
      if (outside.event != event || (state.happened >> i & 1) != 0 ||
          outside.members.find(static_cast<char>('1' + host)) == std::string_view::npos)
        continue;
      state.happened |= 1U << i;
      return true;
    }
    return false;
  }

  void Apply(std::size_t host, const Hosts::Move& move, ClusterState& state) {
    state.hosts[host] = move.next;
    for (const auto& [receiver, message] : move.sent) {
      if (!cut_[host][receiver])
        state.hosts[receiver] = hosts_.WithMessage(state.hosts[receiver], message);
    }
    if (move.event == Event::kRead) state.read_must_see = state.commit_index;
    if (move.read_index) {
      ++findings_.reads;
      if (Raw(*move.read_index) < state.read_must_see) Report("a stale read");
      state.read_must_see = 0;
    }
    const Hosts::State& after = hosts_.state(move.next);
    const std::string_view terms =
        std::string_view(after.memory.terms).substr(0, Raw(after.node.raft().committed()));
    if (state.committed_terms().starts_with(terms)) return;
    if (!terms.starts_with(state.committed_terms())) return Report("a committed entry is lost");
    HOLDFAST_CHECK(terms.size() <= state.committed.size());
    state.commit_index = terms.copy(state.committed.data(), terms.size());
    if (after.node.raft().leading() == nullptr) ++findings_.early_commits;
  }

  [[nodiscard]] bool CouldWin(const Hosts::Log& candidate, const ClusterState& state) const {
    std::size_t votes = 0;
    for (std::size_t i = 0; i < size_; ++i) {
      if ((candidate.voters >> i & 1) != 0 &&
          hosts_.state(state.hosts[i]).disk.vote_floor <= candidate.vote_floor)
        ++votes;
    }
    return candidate.may_campaign && votes >= candidate.quorum;
  }

  void CheckElections(const ClusterState& state) {
    for (std::size_t i = 0; i < size_; ++i) {
      const Hosts::State& host = hosts_.state(state.hosts[i]);
      for (const Hosts::Log* log : {&host.memory, &host.disk}) {
        if (!log->terms.starts_with(state.committed_terms()) && CouldWin(*log, state))
          return Report(fmt::format("a committed entry is lost if {} campaigns", i + 1));
      }
    }
  }

  void Visit(const ClusterState& state) {
    if (!findings_.violation.empty() || !seen_.insert(state).second) return;
    CheckElections(state);
    for (std::size_t host = 0; host < size_; ++host) {
      for (const Hosts::Move& move : hosts_.Moves(state.hosts[host])) {
        ClusterState next = state;
        if (!MayHappen(host, move.event, next)) continue;
        path_.push_back(&move);
        Apply(host, move, next);
        Visit(next);
        path_.pop_back();
      }
    }
  }

  void Report(std::string_view what) {
    if (!findings_.violation.empty()) return;
    findings_.violation = what;
    for (const Hosts::Move* move : path_) findings_.violation += "\n  " + hosts_.Describe(*move);
  }

  const Scenario& scenario_;
  const std::size_t size_;
  Hosts hosts_;
  std::array<std::array<bool, kMaxHosts>, kMaxHosts> cut_{};
  absl::flat_hash_set<ClusterState> seen_;
  std::vector<const Hosts::Move*> path_;
  Findings findings_;
};
}  // namespace

Findings Search(const Scenario& scenario) { return Searcher(scenario).Run(); }
}  // namespace holdfast::model
