#include "gateway/history/moment.h"

#include <absl/time/time.h>

#include "core/base/text.h"
#include "gateway/common/duration.h"

namespace holdfast::gateway {
std::optional<Moment> Moment::Parse(std::string_view text) {
  if (const auto revision = ParseInteger<std::int64_t>(text)) {
    return *revision > 0 ? std::optional(Moment{*revision}) : std::nullopt;
  }
  if (text.empty() || text.front() < '0' || text.front() > '9') return std::nullopt;
  if (const std::optional<Duration> ago = ParseDuration(text)) return Moment{0, *ago, true};
  // `date -Ins` writes a comma, and `date --rfc-3339` a space.
  std::string written(text);
  std::ranges::replace(written, ',', '.');
  for (const char* format : {"%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S %Ez",
                             "%Y-%m-%d%ET%H:%M%Ez", "%Y-%m-%d %H:%M %Ez"}) {
    absl::Time time;
    if (absl::ParseTime(format, written, &time, nullptr) && time > absl::UnixEpoch()) {
      return Moment{0, Duration(absl::ToUnixMicros(time))};
    }
  }
  return std::nullopt;
}

holdfastpb::RevisionAtRequest Moment::Question(const std::string& key, bool prefix,
                                               bool before) const {
  holdfastpb::RevisionAtRequest request;
  request.set_key(key);
  request.set_prefix(prefix);
  request.set_time(time.count() - (before && !ago ? 1 : 0));
  request.set_ago(ago);
  return request;
}

std::string TimeText(Duration time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::FromUnixMicros(time.count()),
                          absl::UTCTimeZone());
}
}  // namespace holdfast::gateway
