#include "conf/help.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "conf/tables.h"
#include "core/base/logger.h"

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

std::string Synopsis(const Setting& setting) {
  const std::string_view value = Placeholder(setting);
  return fmt::format("--{}{}{}", setting.name, value.empty() ? "" : " ", value);
}

std::string Wrapped(const std::string& text) {
  std::string lines;
  std::string line;
  for (const std::string_view word : Split(text, ' ')) {
    if (!line.empty() && kIndent + line.size() + 1 + word.size() > kWidth) {
      lines += std::string(kIndent, ' ') + std::exchange(line, "") + "\n";
    }
    line += fmt::format("{}{}", line.empty() ? "" : " ", word);
  }
  return lines + std::string(kIndent, ' ') + line + "\n";
}

bool HasDefault(const Setting& setting) {
  return !setting.fallback.empty() && setting.fallback != "false";
}

std::string Cell(const std::string& text) {
  return absl::StrReplaceAll(text, {{"|", "\\|"}, {"*", "\\*"}});
}

std::string Row(const Setting& setting) {
  std::string also;
  for (const std::string_view alias : Split(setting.aliases, ' ')) {
    also += fmt::format("<br>`--{}`", alias);
  }
  const std::string help = Cell(std::string(setting.help));
  if (setting.support == Support::kHonoured) {
    return fmt::format("| `{}`{} | {} | {} |\n", Cell(Synopsis(setting)), also,
                       HasDefault(setting) ? fmt::format("`{}`", setting.fallback) : "", help);
  }
  std::string verdict = setting.support == Support::kIgnored ? "ignored" : "refused";
  if (!setting.fallback.empty()) verdict += fmt::format(" unless `{}`", setting.fallback);
  return fmt::format("| `--{}`{} | {} | {} |\n", setting.name, also, verdict, help);
}

bool Holds(const Table& table, const Group& group) {
  return std::any_of(table.begin(), table.end(), [&](const Group& other) {
    return other.settings.data() == group.settings.data();
  });
}
}  // namespace

std::string Help(const Table& table) {
  std::string text;
  for (const Group& group : table) {
    if (group.settings.empty() || group.settings[0].support != Support::kHonoured) continue;
    text += fmt::format("\n{}:\n", group.title);
    for (const Setting& setting : group.settings) {
      const auto aliases = Split(setting.aliases, ' ');
      const bool has_letter = !aliases.empty() && aliases[0].size() == 1;
      text += fmt::format("  {}{}{}\n", has_letter ? fmt::format("-{}, ", aliases[0]) : "",
                          Synopsis(setting),
                          HasDefault(setting) ? fmt::format("  [{}]", setting.fallback) : "");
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
    if (HasDefault(setting)) text += fmt::format("The default is {}.\n", Roff(setting.fallback));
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

std::string SettingsReference() {
  const Table serve = ServeTable();
  const Table proxy = ProxyTable();
  Table groups = serve;
  std::copy_if(proxy.begin(), proxy.end(), std::back_inserter(groups),
               [&](const Group& group) { return !Holds(serve, group); });
  const auto honoured = [](const Group& group) {
    return group.settings[0].support == Support::kHonoured;
  };
  std::stable_partition(groups.begin(), groups.end(), honoured);
  std::string text;
  for (const Group& group : groups) {
    const bool both = Holds(serve, group) && Holds(proxy, group);
    text += fmt::format("\n## {}\n\nFor `{}`.\n\n| flag | {} |\n|---|---|---|\n", group.title,
                        both ? "serve` and `proxy" : (Holds(serve, group) ? "serve" : "proxy"),
                        honoured(group) ? "default | meaning" : "what happens | why");
    for (const Setting& setting : group.settings) text += Row(setting);
  }
  return text;
}
}  // namespace holdfast::conf
