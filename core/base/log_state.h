#pragma once
#include <compare>

#include "core/base/ids.h"

namespace holdfast {
// Names one entry. Of two logs, the one that ends on the greater mark is the more up to date.
struct LogMark {
  Term term;
  LogIndex index;

  auto operator<=>(const LogMark&) const = default;
};

// What a member has promised, and must remember across a crash.
struct Promises {
  Term term;
  MemberId vote{};
  // Where its log ended before damage cut it short. Until it has caught up that far, it votes as if
  // it still held those entries, and does not campaign.
  LogMark owed;

  bool operator==(const Promises&) const = default;
};
}  // namespace holdfast
