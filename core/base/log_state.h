#pragma once
#include <compare>

#include "core/base/ids.h"

namespace holdfast {
// Names one entry. Of two logs, the one that ends on the greater mark is the more up to date.
struct EntryId {
  Term term;
  LogIndex index;

  auto operator<=>(const EntryId&) const = default;
};

// What a member has promised, and must remember across a crash.
struct HardState {
  Term term;
  MemberId vote{};
  // Where its log ended before damage cut it short. Until it has caught up that far, it votes as if
  // it still held those entries, and does not campaign.
  EntryId owed;

  bool operator==(const HardState&) const = default;
};
}  // namespace holdfast
