#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "cli/dispatch.h"

int main(int count, char** arguments) {
  holdfast::conf::Sources sources;
  if (count > 1) sources.arguments.assign(arguments + 1, arguments + count);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    sources.environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  const int code = holdfast::cli::Main(std::move(sources));
  std::fflush(nullptr);
  // Other threads may still be running, so static destructors must not.
  _exit(code);
}
