#include "conf/units.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "core/base/text.h"

namespace holdfast::conf {
namespace {
struct Unit {
  std::string_view name;
  double size;
};

constexpr double kLargest = 9e18;  // Within std::int64_t.
constexpr auto kByteUnits = std::to_array<Unit>({{"b", 1},
                                                 {"kb", 1e3},
                                                 {"k", 0x1p10},
                                                 {"ki", 0x1p10},
                                                 {"kib", 0x1p10},
                                                 {"mb", 1e6},
                                                 {"m", 0x1p20},
                                                 {"mi", 0x1p20},
                                                 {"mib", 0x1p20},
                                                 {"gb", 1e9},
                                                 {"g", 0x1p30},
                                                 {"gi", 0x1p30},
                                                 {"gib", 0x1p30},
                                                 {"tb", 1e12},
                                                 {"t", 0x1p40},
                                                 {"ti", 0x1p40},
                                                 {"tib", 0x1p40}});
constexpr auto kTimeUnits = std::to_array<Unit>({{"d", 864e8},
                                                 {"h", 36e8},
                                                 {"m", 6e7},
                                                 {"s", 1e6},
                                                 {"ms", 1e3},
                                                 {"us", 1},
                                                 {"µs", 1},
                                                 {"ns", 1e-3}});

// Takes a number and its unit off the front.
std::optional<double> TakeQuantity(std::string_view& text, std::span<const Unit> units) {
  if (text.starts_with('-')) return std::nullopt;
  double number = 0;
  const auto [end, problem] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (problem != std::errc() || !std::isfinite(number)) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  if (text.starts_with(' ')) text.remove_prefix(1);
  const std::string_view name = text.substr(0, text.find_first_of("0123456789."));
  text.remove_prefix(name.size());
  for (const Unit& unit : units) {
    if (unit.name == name) return number * unit.size;
  }
  return std::nullopt;
}
}  // namespace

std::optional<bool> ParseSwitch(std::string_view text) {
  const std::string word = Lowered(text);
  if (word == "on" || word == "off") return word == "on";
  bool value = false;
  return absl::SimpleAtob(word, &value) ? std::optional(value) : std::nullopt;
}

std::optional<std::int64_t> ParseNumber(std::string_view text) {
  std::int64_t number = 0;
  // Go and YAML would read 010 as eight, and its writer may have meant ten.
  if (text.size() > 1 && text.starts_with('0')) return std::nullopt;
  return absl::SimpleAtoi(std::string(text), &number) ? std::optional(number) : std::nullopt;
}

std::optional<std::int64_t> ParseBytes(std::string_view text) {
  if (const auto number = ParseNumber(text)) return number;
  const std::string lower = Lowered(text);
  std::string_view rest = lower;
  const auto bytes = TakeQuantity(rest, kByteUnits);
  if (!bytes || !rest.empty() || *bytes > kLargest) return std::nullopt;
  return std::llround(*bytes);
}

std::optional<Duration> ParseDuration(std::string_view text) {
  if (text == "0") return Duration{};
  double total = 0;
  do {
    const auto part = TakeQuantity(text, kTimeUnits);
    if (!part) return std::nullopt;
    total += *part;
  } while (!text.empty());
  // Leaves room to add it to a clock's reading.
  if (total > kLargest / 1000) return std::nullopt;
  return Duration(std::llround(total));
}

std::string FormatBytes(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  std::string_view units = "KMGTPE";
  double size = static_cast<double>(bytes) / 1024;
  for (; size >= 1024; size /= 1024) units.remove_prefix(1);
  return fmt::format("{:.4g} {}iB", std::round(size * 10) / 10, units[0]);
}

std::string FormatDuration(Duration time) {
  if (time < 1s)
    return fmt::format("{:g}ms", std::round(static_cast<double>(time.count()) / 10) / 100);
  if (time < 1min) return fmt::format("{:.3g}s", static_cast<double>(time.count()) / 1e6);
  std::string text;
  for (const Unit& unit : std::span(kTimeUnits).first(4)) {
    const Duration size(static_cast<Duration::rep>(unit.size));
    if (time >= size) text += fmt::format("{}{}", time / size, unit.name);
    time %= size;
  }
  return text;
}
}  // namespace holdfast::conf
