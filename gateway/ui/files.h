#pragma once
#include <span>
#include <string_view>

namespace holdfast::gateway {
struct UiFile {
  std::string_view name;
  std::string_view bytes;
};

// What gateway/ui/assets held when the program was built. cmake/embed.cmake writes the definition.
std::span<const UiFile> UiFiles();
}  // namespace holdfast::gateway
