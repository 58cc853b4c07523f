#pragma once
#include <compare>

#include "core/base/ids.h"

namespace holdfast {
// Names one entry. Of two logs, the one that ends on the greater id is the more up to date.
struct EntryId {
  Term term;
  LogIndex index;

  auto operator<=>(const EntryId&) const = default;
};

// What a member must remember across a crash, beside its log (thesis, 3.8).
struct HardState {
  Term term;
  MemberId vote{};
  // Where its log ended before damage cut it short. Until it has caught up that far, it votes as if
  // it still held those entries, and does not campaign.
  EntryId lost_through;

  bool operator==(const HardState&) const = default;
};
}  // namespace holdfast
