#include "cli/dispatch.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/client/invocation.h"
#include "cli/common/console.h"
#include "cli/enrol/commands.h"
#include "cli/server/etcd_name.h"
#include "cli/server/settings.h"
#include "conf/help.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "core/base/version.h"

namespace holdfast::cli {
namespace {
Outcome Version(const conf::Values& /*values*/) {
  return Print(fmt::format("holdfast {} (serves the API of etcd {})\n", kVersion, kEtcdVersion));
}

// clang-format off
std::vector<Command> OwnCommands() { return {
  {"completion", "bash|zsh|fish", 1, 1, "Print a script that completes commands and flags.",
   "source <(holdfast completion bash)", PrintCompletionScript, {}, Family::kLocal},
  {"manual", "", 0, 0, "Print the man page.", "holdfast manual | man -l -", PrintManualPage, {},
   Family::kLocal},
  {"version", "", 0, 0, "Print the version.", "holdfast version", Version, {}, Family::kLocal},
}; }
// clang-format on

bool IsHelpFlag(std::string_view word) {
  return word == "--help" || word == "-help" || word == "-h";
}

// The commands that are `name`, or that have it as their first word. All, if it is empty.
std::vector<const Command*> CommandsUnder(const std::string& name) {
  std::vector<const Command*> found;
  for (const Command& command : AllCommands()) {
    if (name.empty() || command.name == name || command.name.starts_with(name + " ")) {
      found.push_back(&command);
    }
  }
  return found;
}

std::string Overview(const std::string& group) {
  std::string text =
      group.empty() ? "Holdfast: a replicated key-value store with etcd's API.\n\n" : "";
  text += "Usage: holdfast COMMAND [FLAG]...\n\nCommands:\n";
  for (const Command* command : CommandsUnder(group)) {
    text += fmt::format("  {:<21}{}\n", command->name, command->summary);
  }
  return text + "\n`holdfast COMMAND --help` has each one's flags and examples.\n";
}

std::string HelpFor(const Command& command) {
  std::string text = fmt::format("{}\n\nUsage: {}\n\nExamples:\n", command.summary, Usage(command));
  for (const std::string_view example : SplitList(command.examples, '\n')) {
    text += fmt::format("  {}\n", example);
  }
  text += conf::Help(TableOf(command));
  if (command.family == Family::kClient) {
    text +=
        "\nThe last group may also be variables: HOLDFAST_ENDPOINTS or ETCDCTL_ENDPOINTS, and so "
        "on.\n";
  } else if (command.family != Family::kLocal) {
    text +=
        "\nEach flag may also be a variable, such as HOLDFAST_NAME or ETCD_NAME, or a line of the\n"
        "--config-file. etcd's other flags are ignored with a line in the log, or refused.\n";
  }
  return text;
}

// Takes the command's words out of the arguments. As with etcdctl, flags may come before them.
Result<std::string> TakeName(std::vector<std::string>& arguments) {
  const conf::Table common{ClientGroup()};
  std::string name;
  for (auto word = arguments.begin(); word != arguments.end() && *word != "--";) {
    if (word->starts_with('-')) {
      const conf::Setting* flag = conf::Find(common, word->substr(word->starts_with("--") ? 2 : 1));
      const bool takes_next = flag != nullptr && flag->kind != conf::Kind::kSwitch;
      word += takes_next && word + 1 != arguments.end() ? 2 : 1;
      continue;
    }
    const std::string longer = name.empty() ? *word : name + " " + *word;
    const auto found = CommandsUnder(longer);
    if (found.empty() || word->empty()) {
      std::vector<std::string_view> names;
      for (const Command* command : CommandsUnder(name)) {
        names.push_back(SplitList(command->name, ' ')[name.empty() ? 0 : 1]);
      }
      const std::string_view nearest = conf::Nearest(*word, names);
      return UsageError(fmt::format("unknown command {}; {}", Quoted(longer),
                                    nearest.empty() ? "`holdfast --help` lists them"
                                                    : fmt::format("did you mean {}?", nearest)));
    }
    name = longer;
    word = arguments.erase(word);
    if (found[0]->name == name) break;
  }
  return name;
}

Outcome Dispatch(conf::Sources sources) {
  std::vector<std::string>& arguments = sources.arguments;
  if (RunsAsEtcd()) {
    if (AsksForVersion(arguments)) return Print(VersionAsEtcd());
    HOLDFAST_TRY(TranslateEtcdCommand(sources));
  }
  if (arguments.size() == 1 && (arguments[0] == "--version" || arguments[0] == "-version")) {
    arguments[0] = "version";
  }
  if (!arguments.empty() && arguments[0] == "help") arguments[0] = "--help";
  const bool wants_help = std::any_of(
      arguments.begin(), std::find(arguments.begin(), arguments.end(), "--"), IsHelpFlag);
  HOLDFAST_ASSIGN(const auto name, TakeName(arguments));
  const Command& command = *CommandsUnder(name)[0];
  if (wants_help) {
    return Print(command.name == name ? HelpFor(command) : Overview(name));
  }
  if (command.name != name) {
    PrintToStderr(Overview(name));
    return Exit::kUsage;
  }
  if (command.family != Family::kLocal) {
    sources.prefixes = {"HOLDFAST_", command.family == Family::kClient ? "ETCDCTL_" : "ETCD_"};
  }
  const auto values = conf::Read(TableOf(command), sources);
  if (!values.ok()) return UsageError(values.error().message);
  const std::vector<std::string>& words = values->words();
  if (words.size() < command.min_words)
    return UsageError("missing argument; use " + Usage(command));
  if (words.size() > command.max_words) {
    const std::string& extra = words[command.max_words];
    const bool boolean = extra == "true" || extra == "false";
    return UsageError(fmt::format("unexpected argument {}; {}", Quoted(extra),
                                  boolean ? "write --flag=" + extra : "use " + Usage(command)));
  }
  return command.run(*values);
}
}  // namespace

const std::vector<Command>& AllCommands() {
  static const std::vector<Command> all = [] {
    std::vector<Command> commands;
    for (const auto& part :
         {ServerCommands(), KeyCommands(), HistoryCommands(), LeaseCommands(), ClusterCommands(),
          DiagnosticCommands(), RepairCommands(), MaintenanceCommands(), BenchCommands(),
          BackupCommands(), ImportCommands(), AccessCommands(), CertCommands(), EnrolmentCommands(),
          OwnCommands()}) {
      commands.insert(commands.end(), part.begin(), part.end());
    }
    return commands;
  }();
  return all;
}

std::string Usage(const Command& command) {
  return fmt::format("holdfast {}{}{}", command.name, command.arguments.empty() ? "" : " ",
                     command.arguments);
}

conf::Table TableOf(const Command& command) {
  if (command.family == Family::kServe) return ServeTable();
  if (command.family == Family::kProxy) return ProxyTable();
  conf::Table table{{"Flags", command.options, /*from_environment=*/false}};
  if (command.family == Family::kClient) table.push_back(ClientGroup());
  return table;
}

int Main(conf::Sources sources) {
  const Outcome outcome = Dispatch(std::move(sources));
  if (outcome.ok()) return static_cast<int>(*outcome);
  const Error& error = outcome.error();
  Complain(error == kUsageError ? error.detail : error.ToString());
  return static_cast<int>(ExitFor(error));
}
}  // namespace holdfast::cli
