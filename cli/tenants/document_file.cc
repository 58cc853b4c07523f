#include "cli/tenants/document_file.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <boost/json/parse.hpp>

#include "cli/common/console.h"
#include "cli/common/output.h"
#include "conf/units.h"
#include "conf/yaml.h"
#include "core/base/text.h"
#include "gateway/json/document.h"
#include "gateway/tenants/requests.h"
#include "gateway/v1/bodies/json.h"

namespace holdfast::cli {
namespace {
namespace json = boost::json;

constexpr std::size_t kMaxTenantFileBytes = 16 << 20;
// Aliases can make a small file stand for a huge one, or for an endless one.
constexpr std::size_t kMaxExpandedBytes = 64 << 20;
constexpr std::size_t kBytesPerNode = 32;
constexpr int kMaxNesting = 16;

class TenantFileReader {
 public:
  TenantFileReader(std::string name, holdfastpb::TenantApplyRequest& request)
      : name_(std::move(name)), request_(request) {}

  Status Read(const std::string& text) {
    escapes_line_breaks_ = text.find("\\n") != std::string::npos;
    try {
      bool any = false;
      for (const YAML::Node& document : conf::ParseYaml(text)) {
        if (document.IsNull()) continue;
        any = true;
        HOLDFAST_TRY(AddDocument(document));
      }
      // A failed template leaves such a file, and --prune would remove every tenant.
      return any ? Status() : UsageError(name_ + " is empty; for no tenants, write `tenants: []`");
    } catch (const YAML::Exception& problem) {
      const bool tabs = text.find("\n\t") != std::string::npos;
      return At(problem.mark,
                fmt::format("not valid YAML or JSON at column {}: {}{}", problem.mark.column + 1,
                            problem.msg, tabs ? "; YAML is indented with spaces, not tabs" : ""));
    }
  }

 private:
  [[nodiscard]] Error At(const YAML::Mark& mark, std::string_view what) const {
    return UsageError(fmt::format("{}:{}: {}", name_, mark.line + 1, what));
  }

  Status AddDocument(const YAML::Node& document) {
    HOLDFAST_ASSIGN(const json::value root, Convert(document, 0));
    if (root.is_string()) return At(document.Mark(), "expected `tenants:`, and a list of them");
    const Result<json::array> definitions =
        root.is_array() ? root.get_array() : gateway::DefinitionsIn(root.get_object());
    if (!definitions.ok()) return At(document.Mark(), definitions.error().message);
    for (std::size_t i = 0; i < definitions->size(); ++i) {
      Result<holdfastpb::TenantDefinition> definition = gateway::ReadDefinition((*definitions)[i]);
      if (!definition.ok()) return At(MarkOf(document, i), definition.error().message);
      if (definition->name().empty()) return At(MarkOf(document, i), "this tenant has no name");
      *request_.add_tenants() = std::move(*definition);
    }
    return {};
  }

  // Where a document's definition begins.
  static YAML::Mark MarkOf(const YAML::Node& document, std::size_t index) {
    if (document.IsSequence()) return document[index].Mark();
    for (const auto& pair : document) {
      if (gateway::IsSameName(pair.first.Scalar(), "tenants")) return MarkOf(pair.second, index);
    }
    return document.Mark();
  }

  // Every scalar becomes a string: its field says what it means, so a tenant may be named 007 or
  // no.
  Result<json::value> Convert(const YAML::Node& node, int depth) {
    expanded_ += kBytesPerNode + node.Scalar().size();
    if (depth > kMaxNesting || expanded_ > kMaxExpandedBytes) {
      return At(node.Mark(), "the document is too large or too deeply nested");
    }
    if (node.IsMap()) return ConvertMap(node, depth);
    if (node.IsSequence()) {
      json::array list;
      for (const YAML::Node& item : node) {
        HOLDFAST_ASSIGN(list.emplace_back(nullptr), Convert(item, depth + 1));
      }
      return json::value(std::move(list));
    }
    if (!node.IsScalar()) return json::value();
    if (!IsUtf8(node.Scalar())) return At(node.Mark(), "this text is not UTF-8; save it as UTF-8");
    if (const std::string_view slip = SlipIn(node); !slip.empty()) {
      return At(node.Mark(), fmt::format("{} {}", Quoted(node.Scalar()), slip));
    }
    return json::value(json::string(node.Scalar()));
  }

  // YAML allows these, but each would silently be a prefix that no key has. Empty for none.
  [[nodiscard]] std::string_view SlipIn(const YAML::Node& scalar) const {
    const std::string& text = scalar.Scalar();
    if (text.find('\n') != std::string::npos && !escapes_line_breaks_) {
      return R"(has a line break; write a list as [a, b], or "\n" if it is meant)";
    }
    if (scalar.Tag() == "!" || scalar.Tag() == "tag:yaml.org,2002:str") return {};  // In quotes.
    if (scalar.Tag() != "?") return "has a YAML tag, which means nothing here";
    if (text.find_first_of(" \t,;*$") != std::string::npos && !conf::ParseBytes(text)) {
      return "has a space or one of , ; * $; write a list as [a, b], a number without separators "
             "and a prefix without *, or put this in quotes if it is meant";
    }
    if (text.starts_with('-') && !ParseInteger<std::int64_t>(text)) {
      return "begins with a dash; put a space after it in a list, or this in quotes if it is meant";
    }
    // No-break spaces, and the block of Unicode that has curly quotes and zero-width spaces.
    for (const std::string_view mark : {"\u00a0", "\u3000", "\ufeff", "\xe2\x80", "\xe2\x81"}) {
      if (text.find(mark) != std::string::npos) {
        return "has a curly quote or an invisible character; put it in plain quotes if it is meant";
      }
    }
    return {};
  }

  Result<json::value> ConvertMap(const YAML::Node& map, int depth) {
    json::object object;
    for (const auto& pair : map) {
      const std::string& name = pair.first.Scalar();
      expanded_ += name.size();
      if (object.contains(name)) return At(pair.first.Mark(), Quoted(name) + " is given twice");
      HOLDFAST_ASSIGN(object[name], Convert(pair.second, depth + 1));
    }
    if (!object.contains("<<")) return json::value(std::move(object));
    // YAML's merge key, which gives defaults.
    const json::value merged = object["<<"];
    object.erase("<<");
    for (const json::value& source :
         merged.is_array() ? merged.get_array() : json::array(1, merged)) {
      if (!source.is_object()) return At(map.Mark(), "<< takes an alias of a mapping");
      for (const json::key_value_pair& member : source.get_object()) {
        object.emplace(member.key(), member.value());
      }
    }
    return json::value(std::move(object));
  }

  std::string name_;
  holdfastpb::TenantApplyRequest& request_;
  std::size_t expanded_ = 0;
  // The parser does not tell a block of lines from quoted text, in which a break is an escape.
  bool escapes_line_breaks_ = false;
};

// In quotes, unless every reader of YAML takes it for text.
std::string YamlText(std::string_view text) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) ||
           std::string_view("/._-").find(c) != std::string_view::npos;
  };
  const bool begins_well =
      text.starts_with('/') ||
      (!text.empty() && absl::ascii_isalpha(static_cast<unsigned char>(text[0])));
  const bool is_word = conf::ParseSwitch(text).has_value() || EqualsIgnoringCase(text, "null");
  return begins_well && !is_word && std::ranges::all_of(text, plain) ? std::string(text)
                                                                     : JsonString(text);
}

std::string YamlScalar(std::string_view field, const json::value& value) {
  if (value.is_string()) return YamlText(value.get_string());
  if (value.is_bool()) return "true";
  return field == "max_bytes" ? ExactSize(value.as_int64()) : std::to_string(value.as_int64());
}

bool IsUnset(const json::value& value) {
  if (value.is_string()) return value.get_string().empty();
  if (value.is_array()) return value.get_array().empty();
  return value.is_bool() ? !value.get_bool() : value.as_int64() == 0;
}

// Appends an item of a list, whose dash is at `indent`.
void AppendYamlItem(std::string& out, const json::value& item, const std::string& indent) {
  if (!item.is_object()) {
    out += fmt::format("{}- {}\n", indent, YamlScalar("", item));
    return;
  }
  const char* lead = "- ";
  for (const json::key_value_pair& member : item.get_object()) {
    if (IsUnset(member.value())) continue;
    out += fmt::format("{}{}{}:", indent, std::exchange(lead, "  "), member.key_c_str());
    if (const json::array* list = member.value().if_array()) {
      out += '\n';
      for (const json::value& inner : *list) AppendYamlItem(out, inner, indent + "    ");
    } else {
      out += fmt::format(" {}\n", YamlScalar(member.key(), member.value()));
    }
  }
}
}  // namespace

Status ReadTenantFile(const std::string& path, holdfastpb::TenantApplyRequest& request) {
  HOLDFAST_ASSIGN(const std::string text, ReadInput(path));
  const std::string name = path == "-" ? "standard input" : path;
  if (text.size() > kMaxTenantFileBytes) return UsageError(name + " is larger than 16 MiB");
  return TenantFileReader(name, request).Read(text);
}

std::string TenantsYaml(const holdfastpb::TenantExportResponse& exported) {
  if (exported.tenants().empty()) return "tenants: []\n";
  std::string out = "tenants:\n";
  for (const holdfastpb::TenantDefinition& tenant : exported.tenants()) {
    AppendYamlItem(out, json::parse(gateway::MessageJson(tenant)), "  ");
  }
  return out;
}

std::string ExactSize(std::int64_t bytes) {
  const char* unit = "";
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    unit = larger;
  }
  return fmt::format("{}{}", bytes, unit);
}
}  // namespace holdfast::cli
