#include "conf/values.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

namespace holdfast::conf {
namespace {
using Texts = std::vector<std::string>;

using enum Kind;
constexpr auto kSampleSettings = std::to_array<Setting>({
    {"name", kText, "", ""},
    {"zone", kText, "", ""},
    {"data-dir", kText, "", ""},
    {"config-file", kText, "", ""},
    {"cert-file", kText, "", ""},
    {"peer-cert-file", kText, "", ""},
    {"auto-tls", kSwitch, "", ""},
    {"peer-auto-tls", kSwitch, "", ""},
    {"client-cert-auth", kSwitch, "", ""},
    {"enable-v2", kSwitch, "", ""},
    {"socket-reuse-port", kSwitch, "", ""},
    {"cors", kList, "", ""},
    {"log-outputs", kList, "", ""},
    {"client-cert-allowed-hostname", kList, "", ""},
    {"peer-cert-allowed-cn", kList, "", ""},
    {"listen-client-urls", kUrls, "", ""},
    {"drain-timeout", kDuration, "", ""},
    {"leader-priority", kNumber, "0", "", "", "", -10},
    {"bcrypt-cost", kNumber, "10", "", "", "", 4},
    {"tls-min-version", kChoice, "TLS1.2", "", "TLS1.2|TLS1.3"},
    {"watch-progress-notify-interval", kDuration, "", "", "",
     "experimental-watch-progress-notify-interval"},
    {"max-wals", kText, "", "the log and the snapshots trim themselves", "", "", 0, 0,
     Support::kIgnored},
    {"experimental-enable-v2v3", kText, "", "why", "", "", 0, 0, Support::kRefused},
    {"discovery", kText, "", "why", "", "", 0, 0, Support::kRefused},
    {"proxy", kText, "off", "why", "", "", 0, 0, Support::kRefused},
    {"enable-grpc-gateway", kSwitch, "true", "why", "", "", 0, 0, Support::kRefused},
});

class ValuesTest : public testing::Test {
 protected:
  ~ValuesTest() override { std::filesystem::remove(path_); }

  Result<Values> Serve(Texts arguments, std::map<std::string, std::string> variables = {}) {
    return Read({{"Sample", kSampleSettings}},
                {std::move(arguments), std::move(variables), {"HOLDFAST_", "ETCD_"}});
  }
  std::string File(const std::string& yaml) {
    std::ofstream(path_, std::ios::binary) << yaml;
    return "--config-file=" + path_;
  }
  // The message, with "FILE" for the file's path.
  std::string Refusal(Texts arguments, std::map<std::string, std::string> variables = {}) {
    const auto values = Serve(std::move(arguments), std::move(variables));
    std::string text = values.ok() ? "accepted" : values.error().message;
    for (auto at = text.find(path_); at != std::string::npos; at = text.find(path_)) {
      text.replace(at, path_.size(), "FILE");
    }
    return text;
  }

  std::string path_ = testing::TempDir() + "holdfast-" + std::to_string(getpid()) + ".yaml";
};

TEST_F(ValuesTest, FlagsFollowGosRules) {
  const auto values = Serve({"-name", "a", "--zone=b=c", "-auto-tls", "--peer-auto-tls=F",
                             "--leader-priority", "-3", "--cors=x, y"});
  EXPECT_EQ(values->Text("name"), "a");
  EXPECT_EQ(values->Text("zone"), "b=c");
  EXPECT_TRUE(values->Switch("auto-tls"));
  EXPECT_FALSE(values->Switch("peer-auto-tls"));
  EXPECT_EQ(values->Number("leader-priority"), -3);
  EXPECT_EQ(values->List("cors"), (Texts{"x", "y"}));
  EXPECT_EQ(Serve({"--auto-tls", "false"})->words(), Texts{"false"});
  EXPECT_EQ(Serve({"--", "--name"})->words(), Texts{"--name"});
}

TEST_F(ValuesTest, TheLastOfARepeatedFlagWins) {
  const auto values = Serve(
      {"--cors=a,b", "--cors=c", "--name=a", "--name=b", "--log-outputs=a", "--log-outputs="});
  EXPECT_EQ(values->List("cors"), Texts{"c"});
  EXPECT_EQ(values->Text("name"), "b");
  EXPECT_FALSE(values->Given("log-outputs"));
  EXPECT_EQ(values->notes().at(0), "--cors is repeated; the last one counts");
}

TEST_F(ValuesTest, AFlagBeatsAVariableWhichBeatsTheFile) {
  const auto values =
      Serve({File("name: file\nzone: file\ndata-dir: file\ncors: file\n"), "--name=flag"},
            {{"HOLDFAST_NAME", "ours"},
             {"HOLDFAST_ZONE", "ours"},
             {"ETCD_ZONE", "etcd"},
             {"ETCD_DATA_DIR", "etcd\r"},
             {"ETCD_CORS", ""}});
  EXPECT_EQ(values->Text("name"), "flag");
  EXPECT_EQ(values->Text("zone"), "ours");
  EXPECT_EQ(values->Text("data-dir"), "etcd");
  EXPECT_EQ(values->List("cors"), Texts{"file"});
  EXPECT_EQ(values->notes().at(0), "--name overrides HOLDFAST_NAME");
  EXPECT_TRUE(values->Outranks("name", "zone"));
  EXPECT_FALSE(values->Outranks("cors", "zone"));
}

TEST_F(ValuesTest, MistakesAreNamedWithTheirRemedy) {
  EXPECT_EQ(Refusal({"--listen-clinet-urls=x"}),
            "unknown flag \"--listen-clinet-urls\"; did you mean --listen-client-urls?");
  EXPECT_EQ(Refusal({"--xyzzy=secret"}), "unknown flag \"--xyzzy\"");
  EXPECT_EQ(Refusal({"--name", "--zone=a"}), "--name needs a value");
  EXPECT_EQ(Refusal({"--client-cert-auth="}), "--client-cert-auth needs a value");
  EXPECT_EQ(Refusal({"--bcrypt-cost=3"}), "--bcrypt-cost: it must be at least 4");
  EXPECT_EQ(Refusal({"--tls-min-version=TLS1.1"}),
            "--tls-min-version: \"TLS1.1\" is not one of TLS1.2|TLS1.3");
  EXPECT_EQ(Refusal({}, {{"ETCD_AUTO_TLS", "maybe"}}),
            "ETCD_AUTO_TLS: \"maybe\" is neither true nor false");
}

TEST_F(ValuesTest, AnUnknownVariableIsOnlyNoted) {
  EXPECT_EQ(Serve({}, {{"ETCD_DATA_DIRR", "x"}})->notes(),
            Texts{"ignoring the variable \"ETCD_DATA_DIRR\", which is not a setting of this "
                  "command; did you mean ETCD_DATA_DIR?"});
}

TEST_F(ValuesTest, AFlagOfEtcdIsIgnoredWithOneLineOrRefusedIfItPromisesSomething) {
  EXPECT_EQ(Serve({"--max-wals=5", "--max-wals=6"})->notes(),
            Texts{"ignoring --max-wals: the log and the snapshots trim themselves"});
  EXPECT_EQ(Refusal({"--experimental-enable-v2v3=/v2"})
                .find("--experimental-enable-v2v3 is not supported: "),
            0);
  EXPECT_EQ(Refusal({"--enable-v2=false", "--proxy=off", "--discovery="}), "accepted");
  EXPECT_NE(Refusal({"--enable-grpc-gateway=false"}), "accepted");
}

TEST_F(ValuesTest, TheFileHasEtcdsShape) {
  const auto values = Serve({File(R"(
data-dir:
log-outputs: [stderr, a.log]
experimental-watch-progress-notify-interval: 5000000000
client-transport-security: {cert-file: c.crt, client-cert-auth: yes, allowed-hostname: [h]}
peer-transport-security:
  cert-file: p.crt
  allowed-cn: a,b
socket-options: {reuse-port: true}
)")});
  EXPECT_FALSE(values->Given("data-dir"));
  EXPECT_EQ(values->List("log-outputs"), (Texts{"stderr", "a.log"}));
  EXPECT_EQ(values->Time("watch-progress-notify-interval"), 5s);
  EXPECT_EQ(values->Text("cert-file"), "c.crt");
  EXPECT_TRUE(values->Switch("client-cert-auth"));
  EXPECT_EQ(values->List("client-cert-allowed-hostname"), Texts{"h"});
  EXPECT_EQ(values->Text("peer-cert-file"), "p.crt");
  EXPECT_EQ(values->List("peer-cert-allowed-cn"), (Texts{"a", "b"}));
  EXPECT_TRUE(values->Switch("socket-reuse-port"));
}

TEST_F(ValuesTest, TheFileMayBeSavedOrTypedInManyWays) {
  using namespace std::string_literals;
  for (const std::string& yaml :
       {"\ufeffname: a\r\nzone: b\r\n"s, "---\nNAME : 'a' # x\nZone: \"b\""s,
        R"({"name": "a", "zone": "b"})"s, "name: |\n  a\nzone:\tb  \n"s,
        "\xff\xfen\0a\0m\0e\0:\0 \0a\0\r\0\n\0z\0o\0n\0e\0:\0 \0b\0"s}) {
    const auto values = Serve({File(yaml)});
    ASSERT_TRUE(values.ok()) << values.error().message;
    EXPECT_EQ(values->Text("name") + values->Text("zone"), "ab") << yaml;
  }
}

TEST_F(ValuesTest, ADoubtfulFileIsRefusedWithItsLine) {
  EXPECT_EQ(Refusal({File("name: a\nzoen: b")}),
            "FILE:2: unknown setting \"zoen\"; did you mean zone?");
  EXPECT_EQ(Refusal({File("name: a\nname: b")}), "FILE:2: name is already set at FILE:1");
  EXPECT_EQ(Refusal({File("name: [a, b]")}), "FILE:1: name takes one value, not a list");
  EXPECT_EQ(Refusal({File("name=a")}), "FILE:1: expected lines of the form `name: value`");
  EXPECT_EQ(
      Refusal({File("drain-timeout: 30")}),
      "FILE:1: drain-timeout: \"30\" is not a duration with a unit, such as 500ms, 30s or 1h");
  EXPECT_EQ(Refusal({File("name: a\nzone: b: c")}),
            "FILE:2: not valid YAML at column 8: illegal map value");
  EXPECT_EQ(Refusal({File("# name: a\n")}), "the settings file \"FILE\" is empty");
  EXPECT_EQ(Refusal({File("\n")}), "the settings file \"FILE\" is empty");
  EXPECT_EQ(Refusal({"--config-file=/"}), "cannot read the settings in \"/\": Is a directory");
}

// Read as top-level settings, these would set up the client port and leave the peers open.
TEST_F(ValuesTest, ASectionWhoseLinesLostTheirIndentIsRefused) {
  EXPECT_EQ(Refusal({File("peer-transport-security:\ncert-file: p.crt\n")}),
            "FILE:2: indent \"cert-file\" if it belongs to peer-transport-security, or else remove "
            "that empty section");
}

}  // namespace
}  // namespace holdfast::conf
