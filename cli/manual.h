#pragma once
#include <string>

namespace holdfast::cli {
// holdfast(1), in roff. It is made from the tables of commands and settings, as --help is.
std::string ManualPage();
}  // namespace holdfast::cli
