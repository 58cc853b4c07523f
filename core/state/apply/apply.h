#pragma once
#include <optional>

#include "core/state/store/store.h"

namespace holdfast {
// The place of a command in the log.
struct Moment {
  LogIndex index;
  ClusterTime clock;
};

// Checks the caller's rights again, and applies the command whole or not at all. An error is its
// answer, and the same on every member. The body may be left out unless `wanted`. An import may
// put another object in the place of `store.keys`.
Result<Answer> ApplyCommand(Store& store, const Command& command, Moment moment, bool wanted);

// The command that a method becomes, if it changes the state.
std::optional<Op> OpOf(Method method);
}  // namespace holdfast
