#pragma once
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tests/sim/model/hosts.h"

namespace holdfast::model {
// It begins with all members in agreement, and member 1 leading.
struct Scenario {
  // Happens at most once, at any moment, to any one of `members`.
  struct Outside {
    Event event{};
    std::string_view members;  // Such as "13".
  };

  std::string_view name;
  // A letter for each member: 'v' for a voter, 'l' for a learner, and '-' for one that is not
  // listed.
  std::string_view founders;
  std::string_view changed;  // What Event::kChangeMembers makes of them.
  std::vector<Outside> events;
  // Links that lose every message, such as "12 21" for both directions between members 1 and 2.
  std::string_view cut{};
};

struct Findings {
  std::size_t states = 0;
  std::size_t early_commits = 0;  // Steps in which a follower committed what nobody else had.
  std::size_t reads = 0;          // Steps that answered a read.
  std::string violation;          // With the steps that led to it.
};

// Visits every state that the scenario can reach, by any order of its events, syncs and messages,
// and checks in each that:
// - no two members have ever committed different entries at one index;
// - no log that lacks a committed entry could win an election, even after a power cut;
// - a read's index covers all that any member had committed when the read began.
Findings Search(const Scenario& scenario);
}  // namespace holdfast::model
