#pragma once
#include <string_view>

namespace holdfast {
constexpr std::string_view kVersion = "0.1.0";

// What we tell etcd's clients, which gate features on it. Patroni cannot read a suffix.
constexpr std::string_view kEtcdVersion = "3.5.16";
constexpr std::string_view kEtcdClusterVersion = "3.5.0";
}  // namespace holdfast
