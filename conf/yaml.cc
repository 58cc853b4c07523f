#include "conf/yaml.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "core/base/logger.h"

namespace holdfast::conf {
namespace {
constexpr std::streamsize kMaxFileBytes = 1 << 20;

constexpr std::string_view kPeerSection = "peer-transport-security";

bool IsTlsKey(const std::string& key) {
  return key == "cert-file" || key == "key-file" || key == "trusted-ca-file" ||
         key == "client-cert-auth" || key == "auto-tls";
}

bool IsSection(const std::string& key) {
  return key == "client-transport-security" || key == kPeerSection || key == "socket-options";
}

std::string FlagName(const std::string& section, const std::string& key) {
  if (section.empty()) return key;
  if (section == "socket-options") return "socket-" + key;
  const bool peer = section == kPeerSection;
  if (key.starts_with("allowed-")) return (peer ? "peer-cert-" : "client-cert-") + key;
  if (key == "crl-file" && !peer) return "client-crl-file";
  return peer ? "peer-" + key : key;
}

class Flattener {
 public:
  explicit Flattener(const std::string& path) : path_(path) {}

  Status Add(const YAML::Node& map, const std::string& section) {
    if (map.IsNull()) return {};
    if (!map.IsMap()) return Problem(map.Mark(), "expected lines of the form `name: value`");
    std::string empty_section;
    for (const auto& pair : map) {
      const std::string key = SettingName(pair.first.Scalar());
      if (section.empty() && IsSection(key)) {
        HOLDFAST_TRY(Add(pair.second, key));
        empty_section = pair.second.IsNull() ? key : "";
        continue;
      }
      // Read where it stands, it would set up the client port and leave the peers' open.
      if (std::exchange(empty_section, "") == kPeerSection && IsTlsKey(key)) {
        return Problem(
            pair.first.Mark(),
            fmt::format("indent {} if it belongs to {}, or else remove that empty section",
                        Quoted(key), kPeerSection));
      }
      YamlEntry entry{FlagName(section, key), {}, Place(pair.first.Mark())};
      if (pair.second.IsSequence()) {
        for (const YAML::Node& item : pair.second) HOLDFAST_TRY(AddItem(item, entry));
      } else {
        HOLDFAST_TRY(AddItem(pair.second, entry));
      }
      entries.push_back(std::move(entry));
    }
    return {};
  }

  [[nodiscard]] Error Problem(const YAML::Mark& mark, std::string_view what) const {
    return {Code::kInvalidArgument, fmt::format("{}: {}", Place(mark), what)};
  }

  std::vector<YamlEntry> entries;

 private:
  Status AddItem(const YAML::Node& item, YamlEntry& entry) const {
    if (item.IsNull()) return {};
    if (!item.IsScalar()) {
      return Problem(item.Mark(), Quoted(entry.name) + " is not a section; check the indentation");
    }
    // Block scalars end in a line break.
    const std::string text(absl::StripAsciiWhitespace(item.Scalar()));
    if (!text.empty()) entry.items.push_back(text);
    return {};
  }

  [[nodiscard]] std::string Place(const YAML::Mark& mark) const {
    return fmt::format("{}:{}", path_, mark.line + 1);
  }

  const std::string& path_;
};

// At a stray comma, yaml-cpp finds one empty document after another, and LoadAll fills the memory.
class ProgressCheck final : public YAML::EventHandler {
 public:
  // Throws, as yaml-cpp does.
  static void Run(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    ProgressCheck check;
    while (parser.HandleNextDocument(check)) continue;
  }

 private:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos) {
      throw YAML::ParserException(mark, "a stray comma, or another mark that begins nothing");
    }
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

Result<std::string> ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), kMaxFileBytes + 1);
  if (!file.eof()) {
    return Invalid(fmt::format("cannot read the settings in {}: {}", Quoted(path),
                               file ? "larger than 1 MiB" : std::system_category().message(errno)));
  }
  text.resize(static_cast<std::size_t>(file.gcount()));
  return text;
}
}  // namespace

std::string SettingName(std::string written) {
  absl::AsciiStrToLower(&written);
  std::replace(written.begin(), written.end(), '_', '-');
  return written;
}

std::vector<YAML::Node> ParseYaml(const std::string& text) {
  ProgressCheck::Run(text);
  return YAML::LoadAll(text);
}

Result<std::vector<YamlEntry>> ReadYaml(const std::string& path) {
  HOLDFAST_ASSIGN(const auto text, ReadText(path));
  Flattener flattener(path);
  try {
    const std::vector<YAML::Node> documents = ParseYaml(text);
    // A failed template leaves such a file, and the defaults would found a new, empty cluster.
    if (documents.empty())
      return Invalid(fmt::format("the settings file {} is empty", Quoted(path)));
    for (const YAML::Node& document : documents) HOLDFAST_TRY(flattener.Add(document, ""));
  } catch (const YAML::Exception& problem) {
    return flattener.Problem(problem.mark, fmt::format("not valid YAML at column {}: {}",
                                                       problem.mark.column + 1, problem.msg));
  }
  return std::move(flattener.entries);
}
}  // namespace holdfast::conf
