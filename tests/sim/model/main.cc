// Searches each scenario, and stops at the first violation. See docs/internals/testing.md.
#include <fmt/core.h>

#include <algorithm>

#include "tests/sim/model/search.h"

namespace holdfast::model {
namespace {
// Each further event or link multiplies the states, so the larger scenarios do without some links.
std::vector<Scenario> Scenarios() {
  using enum Event;
  return {
      {"a write and a read", "vvv", "", {{kWrite, "1"}, {kRead, "12"}}},
      {"two writes", "vvv", "", {{kWrite, "1"}, {kWrite, "1"}, {kRead, "13"}}, "12 21"},
      {"four voters", "vvvv", "", {{kWrite, "1"}}},
      {"a read among four voters", "vvvv", "", {{kWrite, "1"}, {kRead, "12"}}, "14 41 24 42 34 43"},
      {"five voters", "vvvvv", "", {{kWrite, "1"}}, "14 15 21 31 34 35 43 45 53 54"},
      {"a learner", "vvvl", "", {{kWrite, "1"}, {kRead, "4"}}, "13 31 23 32 34 43"},

      {"a deposed leader", "vvv", "", {{kWrite, "1"}, {kCampaign, "2"}, {kRead, "13"}}, "12 21"},
      {"a successor that may have the write",
       "vvv",
       "",
       {{kWrite, "1"}, {kCampaign, "2"}, {kRead, "3"}},
       "21"},
      {"a learner of a deposed leader",
       "vvvl",
       "",
       {{kCampaign, "2"}, {kRead, "4"}},
       "12 21 13 31 24"},

      {"a voter goes",
       "vvv",
       "vv-",
       {{kWrite, "1"}, {kChangeMembers, "1"}, {kRead, "12"}},
       "13 31"},
      {"the reader goes",
       "vvv",
       "vv-",
       {{kWrite, "1"}, {kChangeMembers, "1"}, {kRead, "13"}},
       "12 21"},
      {"the leader goes", "vvv", "-vv", {{kWrite, "1"}, {kChangeMembers, "1"}, {kRead, "2"}}, "31"},
      {"a voter comes",
       "vvl",
       "vvv",
       {{kWrite, "1"}, {kChangeMembers, "1"}, {kRead, "12"}},
       "13 31"},
      {"the reader gets a vote",
       "vvl",
       "vvv",
       {{kWrite, "1"}, {kChangeMembers, "1"}, {kRead, "13"}},
       "12 21"},
      {"an election during a change",
       "vvv",
       "vv-",
       {{kWrite, "1"}, {kChangeMembers, "1"}, {kCampaign, "2"}},
       "12 21"},

      {"the leader restarts", "vvv", "", {{kWrite, "1"}, {kRestart, "1"}, {kRead, "23"}}},
      {"a damaged log", "vvv", "", {{kWrite, "1"}, {kRestartDamaged, "12"}}},
      {"a read past a damaged log",
       "vvv",
       "",
       {{kWrite, "1"}, {kRestartDamaged, "2"}, {kRead, "1"}},
       "13 31"},
      {"a follower restarts", "vvv", "", {{kWrite, "1"}, {kRestart, "2"}, {kRead, "1"}}},
  };
}

bool Passes(const Scenario& scenario) {
  const Findings found = Search(scenario);
  fmt::print("{:9} states: {}\n", found.states, scenario.name);
  const auto has = [&](Event event) {
    return std::ranges::count(scenario.events, event, &Scenario::Outside::event) > 0;
  };
  if (!found.violation.empty()) {
    fmt::print("VIOLATION: {}\n", found.violation);
  } else if (has(Event::kWrite) && found.early_commits == 0) {
    fmt::print("no follower committed early, so that was not checked\n");
  } else if (has(Event::kRead) && found.reads == 0) {
    fmt::print("no read was answered, so none was checked\n");
  } else {
    return true;
  }
  return false;
}
}  // namespace
}  // namespace holdfast::model

int main() {
  return std::ranges::all_of(holdfast::model::Scenarios(), holdfast::model::Passes) ? 0 : 1;
}
