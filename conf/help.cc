#include "conf/help.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <utility>

#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::conf {
namespace {
constexpr std::size_t kIndent = 6;
constexpr std::size_t kWidth = 80;

std::string_view Placeholder(const Setting& setting) {
  if (!setting.choices.empty()) return setting.choices;
  switch (setting.kind) {
    case Kind::kSwitch:
      return "";
    case Kind::kNumber:
      return "N";
    case Kind::kBytes:
      return "SIZE";
    case Kind::kDuration:
      return "DURATION";
    case Kind::kUrls:
      return "URL,...";
    case Kind::kAddresses:
      return "ADDRESS,...";
    default:
      return "TEXT";
  }
}

std::string Wrapped(const std::string& text) {
  std::string lines;
  std::string line;
  for (const std::string_view word : SplitList(text, ' ')) {
    if (!line.empty() && kIndent + line.size() + 1 + word.size() > kWidth) {
      lines += std::string(kIndent, ' ') + std::exchange(line, "") + "\n";
    }
    line += fmt::format("{}{}", line.empty() ? "" : " ", word);
  }
  return lines + std::string(kIndent, ' ') + line + "\n";
}
}  // namespace

std::string Synopsis(const Setting& setting) {
  const std::string_view value = Placeholder(setting);
  return fmt::format("--{}{}{}", setting.name, value.empty() ? "" : " ", value);
}

bool HasDefault(const Setting& setting) {
  return !setting.default_value.empty() && setting.default_value != "false";
}

std::string Help(const Table& table) {
  std::string text;
  for (const Group& group : table) {
    if (group.settings.empty() || group.settings[0].support != Support::kHonoured) continue;
    text += fmt::format("\n{}:\n", group.title);
    for (const Setting& setting : group.settings) {
      const auto aliases = SplitList(setting.aliases, ' ');
      const bool has_letter = !aliases.empty() && aliases[0].size() == 1;
      text += fmt::format("  {}{}{}\n", has_letter ? fmt::format("-{}, ", aliases[0]) : "",
                          Synopsis(setting),
                          HasDefault(setting) ? fmt::format("  [{}]", setting.default_value) : "");
      text += Wrapped(std::string(setting.help));
    }
  }
  return text;
}

std::string Roff(std::string_view text) {
  const std::string escaped = absl::StrReplaceAll(
      std::string(text),
      {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"\"", "\\(dq"}, {"`", "\\(ga"}, {"\n", " "}});
  return escaped.starts_with('.') ? "\\&" + escaped : escaped;
}

std::string ManualEntries(const Group& group) {
  std::string text;
  for (const Setting& setting : group.settings) {
    if (setting.support != Support::kHonoured) continue;
    // A long list of choices may break after any of them.
    const std::string synopsis = absl::StrReplaceAll(Roff(Synopsis(setting)), {{"|", "|\\:"}});
    text += fmt::format(".TP\n.B {}\n{}\n", synopsis, Roff(setting.help));
    if (HasDefault(setting))
      text += fmt::format("The default is {}.\n", Roff(setting.default_value));
  }
  return text;
}

std::string Listing(const Values& values) {
  std::string text;
  for (const Group& group : values.table()) {
    for (const Setting& setting : group.settings) {
      if (setting.support != Support::kHonoured || !values.Given(setting.name)) continue;
      if (setting.name == "check" || setting.name == "config-file") continue;
      std::string shown;
      for (const std::string& item : values.List(setting.name)) shown += " " + Quoted(item);
      text +=
          fmt::format("{}:{}\n", setting.name, setting.kind == Kind::kSecret ? " (secret)" : shown);
    }
  }
  return text;
}
}  // namespace holdfast::conf
