#include "gateway/common/duration.h"

#include <absl/time/time.h>

#include <cstdint>
#include <string>

#include "core/base/text.h"

namespace holdfast::gateway {
std::optional<Duration> ParseDuration(std::string_view text) {
  constexpr std::int64_t kMaxSeconds = 100'000'000'000;
  std::string with_unit(text);
  if (ParseInteger<std::uint64_t>(text)) with_unit += 's';
  absl::Duration time;
  if (!absl::ParseDuration(with_unit, &time) || time < absl::ZeroDuration() ||
      time > absl::Seconds(kMaxSeconds)) {
    return std::nullopt;
  }
  return absl::ToChronoMicroseconds(time);
}
}  // namespace holdfast::gateway
