#include "conf/values.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>

#include "conf/units.h"
#include "conf/yaml.h"
#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::conf {
namespace {
bool IsList(Kind kind) {
  return kind == Kind::kList || kind == Kind::kTexts || kind == Kind::kUrls ||
         kind == Kind::kAddresses;
}

std::vector<std::string> Items(const Setting& setting, std::string_view text) {
  if (setting.kind == Kind::kText || setting.kind == Kind::kSecret ||
      setting.kind == Kind::kTexts) {
    return {std::string(text)};
  }
  const auto parts = SplitList(text, IsList(setting.kind) ? ',' : '\0');
  return {parts.begin(), parts.end()};
}

Status CheckNumber(const Setting& setting, const std::string& item) {
  const bool bytes = setting.kind == Kind::kBytes;
  const auto number = bytes ? ParseBytes(item) : ParseNumber(item);
  if (!number) {
    return Invalid(Quoted(item) + (bytes ? " is not a size such as 1572864, 64MiB or 2GB"
                                         : " is not a whole number such as 1000"));
  }
  if (*number < setting.least) return Invalid(fmt::format("it must be at least {}", setting.least));
  if (*number > setting.most) return Invalid(fmt::format("it must be at most {}", setting.most));
  return {};
}

// Also gives a switch or a choice its one spelling.
Status Check(const Setting& setting, std::string& item) {
  switch (setting.kind) {
    case Kind::kSwitch: {
      const auto value = ParseSwitch(item);
      if (!value) return Invalid(Quoted(item) + " is neither true nor false");
      item = *value ? "true" : "false";
      return {};
    }
    case Kind::kChoice:
      for (const std::string_view choice : SplitList(setting.choices, '|')) {
        if (!EqualsIgnoringCase(choice, item)) continue;
        item = choice;
        return {};
      }
      return Invalid(fmt::format("{} is not one of {}", Quoted(item), setting.choices));
    case Kind::kNumber:
    case Kind::kBytes:
      return CheckNumber(setting, item);
    case Kind::kDuration:
      if (ParseDuration(item)) return {};
      return Invalid(Quoted(item) + " is not a duration with a unit, such as 500ms, 30s or 1h");
    case Kind::kUrls:
      HOLDFAST_TRY(ParseUrl(item));
      return {};
    case Kind::kAddresses:
      HOLDFAST_TRY(ParseEndpoint(item, false));
      return {};
    default:
      return {};
  }
}

std::string Hint(const Table& table, std::string_view name, std::string_view dashes) {
  const std::string_view nearest = NearestSetting(table, name);
  return nearest.empty() ? "" : fmt::format("; did you mean {}{}?", dashes, nearest);
}

std::string VariableFor(std::string_view prefix, std::string_view name) {
  std::string variable = absl::AsciiStrToUpper(fmt::format("{}{}", prefix, name));
  std::replace(variable.begin(), variable.end(), '-', '_');
  return variable;
}

bool LooksLikeFlag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && !absl::ascii_isdigit(word[1]);
}
}  // namespace

// Takes the sources strongest first, so that a setting keeps the first source that gives it.
class Reader {
 public:
  explicit Reader(Table table) : values_(std::move(table)) {}

  Result<Values> Read(const Sources& sources) {
    HOLDFAST_TRY(ReadFlags(sources.arguments));
    for (const std::string& prefix : sources.prefixes) {
      HOLDFAST_TRY(ReadVariables(sources.environment, prefix));
    }
    if (Find(values_.table_, "config-file") != nullptr && values_.Given("config-file")) {
      HOLDFAST_TRY(ReadFile(values_.Text("config-file")));
    }
    return std::move(values_);
  }

 private:
  Status ReadFlags(const std::vector<std::string>& arguments) {
    auto next = arguments.begin();
    while (next != arguments.end() && *next != "--") {
      const std::string_view word = *next++;
      if (!LooksLikeFlag(word)) {
        values_.words_.emplace_back(word);
        continue;
      }
      const std::string_view flag = word.substr(0, word.find('='));
      const std::string_view name = flag.substr(flag.starts_with("--") ? 2 : 1);
      const Setting* setting = Find(values_.table_, name);
      if (setting == nullptr) {
        return Invalid("unknown flag " + Quoted(flag) + Hint(values_.table_, name, "--"));
      }
      std::string value = "true";
      if (flag.size() < word.size()) {
        value = word.substr(flag.size() + 1);
      } else if (setting->kind != Kind::kSwitch) {
        if (next == arguments.end() || next->starts_with("--")) {
          return Invalid(fmt::format("{} needs a value", flag));
        }
        value = *next++;
      }
      HOLDFAST_TRY(Set(*setting, {value}, fmt::format("--{}", setting->name)));
    }
    values_.words_before_dashes_ = values_.words_.size();
    if (next != arguments.end())
      values_.words_.insert(values_.words_.end(), next + 1, arguments.end());
    return {};
  }

  // An unknown variable is only noted: Kubernetes, for one, sets ETCD_PORT for a service of that
  // name.
  Status ReadVariables(const std::map<std::string, std::string>& environment,
                       const std::string& prefix) {
    Table table = values_.table_;
    std::erase_if(table, [](const Group& group) { return !group.from_environment; });
    for (const auto& [variable, value] : environment) {
      if (!variable.starts_with(prefix) || value.empty()) continue;
      const std::string name = SettingName(variable.substr(prefix.size()));
      if (const Setting* setting = name.size() > 1 ? Find(table, name) : nullptr) {
        // A file of variables that was saved on Windows leaves this behind.
        const std::string text = value.substr(0, value.size() - (value.ends_with('\r') ? 1 : 0));
        HOLDFAST_TRY(Set(*setting, {text}, variable));
        continue;
      }
      const std::string_view nearest = NearestSetting(table, name);
      values_.notes_.push_back(fmt::format(
          "ignoring the variable {}, which is not a setting of this command{}", Quoted(variable),
          nearest.empty() ? "" : "; did you mean " + VariableFor(prefix, nearest) + "?"));
    }
    return {};
  }

  Status ReadFile(const std::string& path) {
    HOLDFAST_ASSIGN(auto entries, ReadYaml(path));
    std::map<const Setting*, std::string> seen;
    for (YamlEntry& entry : entries) {
      const Setting* setting = Find(values_.table_, entry.name);
      if (setting == nullptr || entry.name == "config-file") {
        return Invalid(fmt::format("{}: unknown setting {}{}", entry.place, Quoted(entry.name),
                                   setting ? "" : Hint(values_.table_, entry.name, "")));
      }
      const std::string origin = fmt::format("{}: {}", entry.place, entry.name);
      if (entry.items.empty()) continue;
      if (const auto [first, fresh] = seen.emplace(setting, entry.place); !fresh) {
        return Invalid(fmt::format("{} is already set at {}", origin, first->second));
      }
      if (entry.items.size() > 1 && !IsList(setting->kind)) {
        return Invalid(origin + " takes one value, not a list");
      }
      // etcd's file has durations in nanoseconds. A small number was surely meant in another unit.
      if (setting->kind == Kind::kDuration && ParseNumber(entry.items[0]) >= 1'000'000) {
        entry.items[0] += "ns";
      }
      HOLDFAST_TRY(Set(*setting, entry.items, origin));
    }
    return {};
  }

  Status Set(const Setting& setting, const std::vector<std::string>& texts,
             const std::string& origin) {
    const auto earlier = values_.given_.find(setting.name);
    const bool repeated = earlier != values_.given_.end();
    if (repeated && earlier->second.origin != origin) {
      values_.notes_.push_back(fmt::format("{} overrides {}", earlier->second.origin, origin));
      return {};
    }
    std::vector<std::string> items;
    for (const std::string& text : texts) {
      for (std::string& item : Items(setting, text)) items.push_back(std::move(item));
    }
    // As in etcd, `--flag=` means no value. A switch or a number refuses that form, as an unset
    // shell variable could otherwise turn a check off. So do addresses with a default, or it could
    // send a command to another cluster.
    const bool needs_value = setting.kind == Kind::kSwitch || setting.kind == Kind::kNumber ||
                             setting.kind == Kind::kBytes ||
                             (setting.kind == Kind::kAddresses && !setting.default_value.empty());
    if (items.empty() && needs_value) return Invalid(origin + " needs a value");
    if (repeated && !setting.repeatable) {
      if (IsList(setting.kind))
        values_.notes_.push_back(origin + " is repeated; the last one counts");
      values_.given_.erase(earlier);
    }
    if (items.empty()) return {};
    for (std::string& item : items) {
      if (const Status status = Check(setting, item); !status.ok()) {
        return Invalid(fmt::format("{}: {}", origin, status.error().message));
      }
      if (setting.support == Support::kRefused && item != setting.default_value) {
        return Invalid(fmt::format("{} is not supported: {}", origin, setting.help));
      }
    }
    const bool in_vain = setting.support == Support::kIgnored ||
                         (setting.support == Support::kAlwaysOn && items[0] == "false");
    if (in_vain && !repeated) {
      values_.notes_.push_back(fmt::format("ignoring {}: {}", origin, setting.help));
    }
    const Values::Entry fresh{{}, origin, next_order_++};
    std::vector<std::string>& kept =
        values_.given_.emplace(setting.name, fresh).first->second.items;
    kept.insert(kept.end(), items.begin(), items.end());
    return {};
  }

  Values values_;
  std::size_t next_order_ = 0;
};

Result<Values> Read(Table table, const Sources& sources) {
  return Reader(std::move(table)).Read(sources);
}

const Setting& Values::Lookup(std::string_view name) const {
  const Setting* setting = Find(table_, name);
  HOLDFAST_CHECK(setting != nullptr && setting->name == name);
  return *setting;
}

bool Values::Given(std::string_view name) const { return given_.contains(Lookup(name).name); }

bool Values::Outranks(std::string_view name, std::string_view other) const {
  return Given(name) && (!Given(other) || given_.at(name).order < given_.at(other).order);
}

std::vector<std::string> Values::List(std::string_view name) const {
  const Setting& setting = Lookup(name);
  if (const auto found = given_.find(name); found != given_.end()) return found->second.items;
  return setting.default_value.empty() ? std::vector<std::string>()
                                       : Items(setting, setting.default_value);
}

std::string Values::Text(std::string_view name) const {
  const std::vector<std::string> items = List(name);
  return items.empty() ? "" : items[0];
}

bool Values::Switch(std::string_view name) const { return Text(name) == "true"; }

std::int64_t Values::Number(std::string_view name) const {
  return ParseBytes(Text(name)).value_or(0);
}

std::size_t Values::ChoiceIndex(std::string_view name) const {
  const auto choices = SplitList(Lookup(name).choices, '|');
  return static_cast<std::size_t>(std::ranges::find(choices, Text(name)) - choices.begin());
}

Duration Values::Time(std::string_view name) const {
  return ParseDuration(Text(name)).value_or(Duration{});
}

std::vector<Url> Values::Urls(std::string_view name, bool tls) const {
  std::vector<Url> urls;
  for (const std::string& item : List(name)) urls.push_back(ParseEndpoint(item, tls).value());
  return urls;
}
}  // namespace holdfast::conf
