// Completion scripts for bash, zsh and fish.
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <map>

#include "cli/common/console.h"
#include "cli/dispatch.h"
#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::cli {
namespace {
// What may follow each run of command words: "" for the start, then "lease", "lease grant"...
std::map<std::string, std::string> NextWords() {
  std::map<std::string, std::string> next_words;
  for (const Command& command : AllCommands()) {
    std::string path;
    for (const std::string_view word : SplitList(command.name, ' ')) {
      const std::string entry = fmt::format(" {} ", word);
      std::string& list = next_words[path];
      if ((list + " ").find(entry) == std::string::npos) list += fmt::format(" {}", word);
      path += fmt::format("{}{}", path.empty() ? "" : " ", word);
    }
    next_words[path] = " --help";
    for (const conf::Group& group : TableOf(command)) {
      for (const conf::Setting& setting : group.settings) {
        if (setting.support != conf::Support::kHonoured) continue;
        next_words[path] += fmt::format(" --{}", setting.name);
      }
    }
  }
  return next_words;
}

// A function that bash and zsh both read.
std::string NextWordsFunction() {
  std::string cases;
  for (const auto& [path, words] : NextWords()) {
    cases += fmt::format("    '{}') echo '{}' ;;\n", path, words.substr(1));
  }
  return "_holdfast_followers() {\n  case $1 in\n" + cases + "    *) return 1 ;;\n  esac\n}\n";
}

std::string Bash() {
  return NextWordsFunction() + R"(_holdfast() {
  local found='' word
  for word in "${COMP_WORDS[@]:1:$((COMP_CWORD - 1))}"; do
    _holdfast_followers "${found:+$found }$word" >/dev/null && found="${found:+$found }$word"
  done
  local offers current=${COMP_WORDS[COMP_CWORD]}
  offers=$(_holdfast_followers "$found")
  COMPREPLY=()
  [[ $offers == -* && $current != -* ]] || COMPREPLY=($(compgen -W "$offers" -- "$current"))
}
complete -o default -F _holdfast holdfast
)";
}

// It works when it is sourced, and as a file on zsh's fpath.
std::string Zsh() {
  return "#compdef holdfast\n" + NextWordsFunction() + R"(_holdfast() {
  local found='' word offers
  for word in "${(@)words[2,CURRENT-1]}"; do
    _holdfast_followers "${found:+$found }$word" >/dev/null && found="${found:+$found }$word"
  done
  offers=$(_holdfast_followers "$found")
  if [[ $offers == -* && $PREFIX != -* ]]; then _files; else compadd -- ${=offers}; fi
}
if [[ ${funcstack[1]} == _holdfast ]]; then _holdfast "$@"; else compdef _holdfast holdfast; fi
)";
}

std::string Fish() {
  std::string script;
  for (const auto& [path, words] : NextWords()) {
    const std::string seen =
        absl::StrReplaceAll(path, {{" ", "; and __fish_seen_subcommand_from "}});
    const bool flags = words.starts_with(" -");
    std::string when =
        path.empty() ? "__fish_use_subcommand" : "__fish_seen_subcommand_from " + seen;
    if (!flags && !path.empty()) when += "; and not __fish_seen_subcommand_from" + words;
    script += fmt::format(
        "complete -c holdfast -n '{}'{}\n", when,
        flags ? absl::StrReplaceAll(words, {{" --", " -l "}}) : " -f -a '" + words.substr(1) + "'");
  }
  return script;
}
}  // namespace

Outcome PrintCompletionScript(const conf::Values& values) {
  const std::string& shell = values.words()[0];
  if (shell == "bash") return Print(Bash());
  if (shell == "zsh") return Print(Zsh());
  if (shell == "fish") return Print(Fish());
  return UsageError("there is no completion for " + Quoted(shell) + "; use bash, zsh or fish");
}
}  // namespace holdfast::cli
