#pragma once
#include <string>
#include <vector>

#include "core/base/result.h"

namespace YAML {
class Node;
}  // namespace YAML

namespace holdfast::conf {
struct YamlEntry {
  std::string name;                // As its flag is named.
  std::vector<std::string> items;  // None if it was left blank.
  std::string place;               // "file:line"
};

// Reads a file in the shape of etcd's --config-file, and flattens its sections into flags' names.
Result<std::vector<YamlEntry>> ReadYaml(const std::string& path);

// Throws YAML::Exception if the text is not valid.
std::vector<YAML::Node> ParseYaml(const std::string& text);

// In lower case, with dashes for underscores.
std::string SettingName(std::string written);
}  // namespace holdfast::conf
