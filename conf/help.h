#pragma once
#include <string>

#include "conf/values.h"

namespace holdfast::conf {
// The honoured settings, for --help.
std::string Help(const Table& table);

// The honoured settings that were given, one `name: value` a line, without secrets.
std::string Listing(const Values& values);

// The generated part of docs/settings.md: every setting of a member and of a proxy.
std::string SettingsReference();
}  // namespace holdfast::conf
