#pragma once
#include <fmt/core.h>

#include <concepts>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/instant.h"
#include "core/base/text.h"

// The description of a setting. One table stands behind a command's flags, variables, YAML file,
// --help, shell completion and docs/reference/settings.md.
namespace holdfast::conf {
enum class Kind : std::uint8_t {
  kSwitch,  // As in Go: `--flag` or `--flag=false`, but never `--flag false`.
  kText,
  kSecret,  // Text that no message repeats.
  kChoice,
  kNumber,
  kBytes,     // 1572864, 64MiB or 2GB.
  kDuration,  // As in Go: 1.5s or 1h30m. Also 30d.
  kList,      // Separated by commas.
  kTexts,     // A list with one item to each flag, as an item may hold a comma.
  kUrls,      // A list of URLs.
  kAddresses  // A list of URLs or bare host:port pairs.
};

enum class Support : std::uint8_t {
  kHonoured,
  kAlwaysOn,  // Asks for a safeguard that cannot be turned off here.
  kIgnored,   // Means nothing here. Accepted with one line in the log.
  kRefused,   // Promises something that we lack. Accepted only at its default.
};

struct Setting {
  std::string_view name;
  Kind kind;
  std::string_view default_value;
  std::string_view help;          // If the setting is not honoured, the reason.
  std::string_view choices = {};  // Separated by '|'. For other kinds, what --help calls the value.
  std::string_view aliases = {};  // Separated by spaces. One letter makes a short flag.
  std::int64_t least = 0;
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  Support support = Support::kHonoured;
  // Whether a repeated flag adds to the list. Otherwise the last one wins, as it does in etcd,
  // where people override a unit file's defaults that way.
  bool repeatable = kind == Kind::kTexts;
};

constexpr Setting Repeatable(Setting list) {
  list.repeatable = true;
  return list;
}

// A copy of the text that lasts as long as the process, for a row that is not a constant.
std::string_view Interned(std::string text);
// These write a value as the default of a row.
std::string_view Default(Duration time);
std::string_view Default(std::integral auto value) { return Interned(fmt::format("{}", value)); }
std::string_view DefaultSize(std::uint64_t bytes);

struct Group {
  std::string_view title;
  std::span<const Setting> settings;
  // Off where a stray variable could do harm, as with the --prefix of a delete.
  bool from_environment = true;
};

using Table = std::vector<Group>;

// By its name or an alias. Null if there is none.
const Setting* Find(const Table& table, std::string_view name);

// The candidate that `word` most likely misspells; empty if none is near.
std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& candidates);
std::string_view NearestSetting(const Table& table, std::string_view name);

std::string_view DefaultChoice(std::string_view choices, auto enumerator) {
  return SplitList(choices, '|').at(static_cast<std::size_t>(enumerator));
}
}  // namespace holdfast::conf
