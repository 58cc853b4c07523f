#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/history/history.pb.h"
#include "core/base/instant.h"

namespace holdfast::gateway {
// A point in the history, as a person names it: a revision, a time, or a time ago.
struct Moment {
  // Takes "7", "2026-01-31T14:05:00Z" and "10m". A time must have its zone, and a time ago its
  // unit.
  static std::optional<Moment> Parse(std::string_view text);

  // Asks for the revision at `time`. With `before`, for the one just before it, so that the changes
  // from that time on begin at the next.
  [[nodiscard]] holdfastpb::RevisionAtRequest Question(const std::string& key, bool prefix,
                                                       bool before) const;

  std::int64_t revision = 0;  // If it is 0, the others count.
  Duration time{};
  bool ago = false;
};

// What Parse takes, for an error.
constexpr std::string_view kMomentForms =
    "a revision, a time with its zone such as 2026-01-31T14:05:00Z, or a time ago such as 10m";

// In RFC 3339, in UTC and to the microsecond. `time` is since 1970.
std::string TimeText(Duration time);
}  // namespace holdfast::gateway
