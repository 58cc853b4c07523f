#pragma once
#include <string>

#include "conf/setting.h"

namespace holdfast::conf {
// The honoured settings, for --help.
std::string Help(const Table& table);

// The generated part of docs/settings.md: every setting of a member and of a proxy.
std::string SettingsReference();
}  // namespace holdfast::conf
