// What operators write: flags, variables, YAML, units, addresses and etcdctl's transactions.
#include <fstream>

#include "cli/commands/txn_text.h"
#include "cli/server/config.h"
#include "cli/server/settings.h"
#include "conf/units.h"
#include "conf/yaml.h"
#include "core/base/text.h"
#include "tests/fuzz/target.h"

namespace holdfast::fuzz {
namespace {
template <typename Value>
bool Accepted(const Result<Value>& result) {
  HOLDFAST_CHECK(result.ok() || !result.error().message.empty());
  return result.ok();
}

// Reading a configuration opens no file and no socket.
void ReadConfigs(const conf::Sources& sources) {
  cli::Host host{"here", [](const std::string& /*towards*/) { return "127.0.0.1"; }};
  host.dns.srv = [](const std::string& /*name*/) {
    return std::vector<Url>{{false, false, "m", 1}};
  };
  if (const auto values = conf::Read(cli::ServeTable(), sources); Accepted(values)) {
    const Result<cli::MemberConfig> config = cli::ReadMemberConfig(*values, host);
    // A member cannot start without one.
    HOLDFAST_CHECK(!Accepted(config) || !config->runtime.member.peer_urls.empty());
  }
  if (const auto values = conf::Read(cli::ProxyTable(), sources); Accepted(values)) {
    const Result<cli::ProxyConfig> config = cli::ReadProxyConfig(*values, host);
    HOLDFAST_CHECK(!Accepted(config) || !config->proxy.endpoints.empty());
  }
}

// Each line is a variable if it begins like one, and otherwise a word of the command line.
void FuzzFlags(std::string_view input) {
  // --config-file would have it read whatever file the fuzzer named.
  if (conf::SettingName(std::string(input)).find("config") != std::string::npos) return;
  conf::Sources sources{{}, {}, {"HOLDFAST_", "ETCD_"}};
  for (const std::string_view line : SplitList(input, '\n')) {
    const std::size_t equals = line.find('=');
    if (line.starts_with("ETCD_") && equals != std::string_view::npos) {
      sources.environment.emplace(line.substr(0, equals), line.substr(equals + 1));
    } else {
      sources.arguments.emplace_back(line);
    }
  }
  ReadConfigs(sources);
}

const Target flags("flags", FuzzFlags, [] {
  Texts seeds{"-name\nb\n--initial-cluster=a=http://a:2,b=http://b:2\nETCD_SNAPSHOT_COUNT=5",
              "--join=members:2380\n--listen-peer-urls=https://0.0.0.0:1\n--peer-auto-tls",
              "--endpoints=a:1,unix://b\n--tls=certs/p.crt\n--auto-compaction-retention=5"};
  for (const conf::Table& table : {cli::ServeTable(), cli::ProxyTable()}) {
    for (const conf::Group& group : table) {
      for (const conf::Setting& setting : group.settings) {
        const std::string flag = "--" + std::string(setting.name) + "=";
        if (setting.support != conf::Support::kHonoured) continue;
        seeds.push_back(flag + std::string(setting.default_value));
        if (setting.kind == conf::Kind::kNumber) seeds.push_back(flag + "9223372036854775807");
      }
    }
  }
  return seeds;
});

void FuzzYaml(std::string_view input) {
  const std::string path = ScratchPath("settings.yaml");
  std::ofstream(path) << input;
  ReadConfigs({{"--config-file", path}, {}, {}});
}

const Target yaml("yaml", FuzzYaml, [] {
  return Texts{
      "name: &n 'a'\ndata-dir: *n # A comment\nquota-backend-bytes: 2GiB\n---\nzone: |\n b\n",
      "peer-transport-security:\n  auto-tls: true\n  allowed-cn: [a, \"b\"]\n",
      "{endpoints: [\"a:1\"], cache-prefix: x}"};
});

void FuzzValues(std::string_view input) {
  if (const std::optional<Duration> time = conf::ParseDuration(input)) {
    HOLDFAST_CHECK(*time >= Duration() && conf::ParseDuration(conf::FormatDuration(*time)));
  }
  if (const std::optional<std::int64_t> bytes = conf::ParseBytes(input)) {
    HOLDFAST_CHECK(conf::FormatBytes(*bytes).ends_with('B'));
  }
  if (const Result<Url> url = ParseEndpoint(input, false); Accepted(url)) {
    HOLDFAST_CHECK(ParseUrl(url->ToString()).value() == *url);
  }
  if (const auto txn = cli::ParseTxn(input); Accepted(txn)) {
    HOLDFAST_CHECK(Parses(*InfoOf(Method::kTxn).request(), txn->SerializeAsString()));
  }
}

const Target values("values", FuzzValues, [] {
  return Texts{"1h30.5m",
               "1.5MiB",
               "https://[::1]:2379/",
               "unixs://a/b",
               "host:1",
               "value(\"k\\x01\") = 'v'\nmod(k) > 3\n\nput k v\n\ndel k --prefix\nget a b\n\n"};
});
}  // namespace
}  // namespace holdfast::fuzz
