#pragma once
#include <string>
#include <vector>

#include "core/base/result.h"

namespace holdfast::conf {
struct YamlEntry {
  std::string name;                // As its flag is named.
  std::vector<std::string> items;  // None if it was left blank.
  std::string place;               // "file:line"
};

// Reads a file in the shape of etcd's --config-file, and flattens its sections into flags' names.
Result<std::vector<YamlEntry>> ReadYaml(const std::string& path);

// In lower case, with dashes for underscores.
std::string SettingName(std::string written);
}  // namespace holdfast::conf
