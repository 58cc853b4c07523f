#pragma once
#include <string>
#include <string_view>

#include "conf/values.h"

namespace holdfast::conf {
// The flag with its placeholder, such as "--data-dir DIR".
std::string Synopsis(const Setting& setting);
// Whether there is a default worth showing.
bool HasDefault(const Setting& setting);

// The honoured settings, for --help.
std::string Help(const Table& table);

// The same for one group, as paragraphs of a man page.
std::string ManualEntries(const Group& group);
// One line of text, which roff will show as it is.
std::string Roff(std::string_view text);

// The honoured settings that were given, one `name: value` a line, without secrets.
std::string Listing(const Values& values);
}  // namespace holdfast::conf
