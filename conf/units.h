#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/instant.h"

// Values as people write them. Each parser gives nothing for text that it cannot read whole.
namespace holdfast::conf {
// Go's spellings and YAML's: true, t, 1, yes, on and their opposites, in any case.
std::optional<bool> ParseSwitch(std::string_view text);
std::optional<std::int64_t> ParseNumber(std::string_view text);
// A number with an optional unit: kB to TB count in thousands, KiB to TiB (or K to T) in 1024s.
std::optional<std::int64_t> ParseBytes(std::string_view text);
// Go's form, with `d` for days too. Never negative.
std::optional<Duration> ParseDuration(std::string_view text);

// For people: "1.5 MiB", "250ms", "1h30m".
std::string FormatBytes(std::int64_t bytes);
std::string FormatDuration(Duration time);
}  // namespace holdfast::conf
