#include "cli/server/etcd_name.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "cli/common/console.h"
#include "cli/server/settings.h"
#include "core/base/version.h"

namespace holdfast::cli {
namespace {
// With a file, etcd reads nothing else. Debian's unit, for one, sets ETCD_DATA_DIR: if that won
// over the file, the member would start empty beside the data that the file names.
void KeepOnlyTheFile(conf::Sources& sources) {
  std::string file = sources.environment["ETCD_CONFIG_FILE"];
  std::vector<std::string> kept;
  bool dropped = false;
  for (auto word = sources.arguments.begin(); word != sources.arguments.end(); ++word) {
    const std::string_view flag = std::string_view(*word).substr(word->starts_with("--") ? 1 : 0);
    if (flag.starts_with("-config-file=")) {
      file = flag.substr(flag.find('=') + 1);
    } else if (flag == "-config-file" && word + 1 != sources.arguments.end()) {
      file = *++word;
    } else if (flag == "-check" || flag == "-help" || flag == "-h") {
      kept.push_back(*word);
    } else {
      dropped = true;
    }
  }
  sources.environment.erase("ETCD_CONFIG_FILE");
  if (file.empty()) return;
  dropped |= std::erase_if(sources.environment, [](const auto& variable) {
               return variable.first.starts_with("ETCD_");
             }) > 0;
  if (dropped)
    Complain(
        "as in etcd, --config-file makes the other flags and ETCD_ variables count for nothing");
  kept.push_back("--config-file=" + file);
  sources.arguments = std::move(kept);
}

// etcd's proxy has other defaults than ours.
void AddProxyDefaults(conf::Sources& sources) {
  conf::Sources probe = sources;
  probe.prefixes = {"HOLDFAST_", "ETCD_"};
  const auto values = conf::Read(ProxyTable(), probe);
  if (!values.ok()) return;  // The command says why.
  std::vector<std::string>& arguments = sources.arguments;
  if (!values->Given("listen-addr")) arguments.emplace_back("--listen-addr=127.0.0.1:23790");
  if (!values->Given("endpoints") && !values->Given("discovery-srv")) {
    arguments.emplace_back("--endpoints=127.0.0.1:2379");
  }
}
}  // namespace

bool RunsAsEtcd() { return std::string_view(program_invocation_short_name) == "etcd"; }

bool AsksForVersion(const std::vector<std::string>& arguments) {
  return std::ranges::any_of(arguments, [](const std::string& word) {
    return word == "--version" || word == "-version" || word == "--version=true";
  });
}

std::string VersionAsEtcd() {
  return fmt::format("etcd Version: {}\nHoldfast Version: {}\n", kEtcdVersion, kVersion);
}

Status TranslateEtcdCommand(conf::Sources& sources) {
  std::vector<std::string>& arguments = sources.arguments;
  const std::string first = arguments.empty() ? "" : arguments[0];
  if (first == "gateway") return UsageError("there is no `etcd gateway`; run `holdfast proxy`");
  if (first != "grpc-proxy") {
    KeepOnlyTheFile(sources);
    arguments.insert(arguments.begin(), "serve");
    return {};
  }
  if (arguments.size() < 2 || arguments[1] != "start")
    return UsageError("use `etcd grpc-proxy start`");
  arguments.erase(arguments.begin(), arguments.begin() + 2);
  AddProxyDefaults(sources);
  arguments.insert(arguments.begin(), "proxy");
  return {};
}

void LogReadyAsEtcd(Logger& log, const std::vector<Url>& urls) {
  log.Info("ready to serve client requests");
  for (const Url& url : urls) {
    log.Info(
        fmt::format("serving {}client requests on {}", url.tls ? "" : "insecure ", url.Address()));
  }
}
}  // namespace holdfast::cli
