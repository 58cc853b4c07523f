// libFuzzer's entry points. HOLDFAST_FUZZ names the target; without it, the targets are listed.
// HOLDFAST_FUZZ_SEEDS names a folder into which to write its seeds first.
#include "tests/fuzz/target.h"

#include <google/protobuf/stubs/logging.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

namespace holdfast::fuzz {
namespace {
constexpr std::string_view kMark = "\n~~\n";

struct Functions {
  void (*run)(std::string_view);
  Texts (*seeds)();
};

std::map<std::string_view, Functions>& Targets() {
  static std::map<std::string_view, Functions> targets;
  return targets;
}

void (*chosen)(std::string_view) = nullptr;

class ScratchFolder {
 public:
  ScratchFolder() { HOLDFAST_CHECK(mkdtemp(path.data()) != nullptr); }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  std::string path = std::filesystem::temp_directory_path() / "holdfast-fuzz-XXXXXX";
};

void Choose() {
  const char* name = std::getenv("HOLDFAST_FUZZ");
  const auto found = Targets().find(name == nullptr ? "" : name);
  if (found == Targets().end()) {
    for (const auto& [known, functions] : Targets()) std::cout << known << '\n';
    std::exit(name == nullptr ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  google::protobuf::SetLogHandler(nullptr);  // It remarks on each string that is not UTF-8.
  chosen = found->second.run;
  if (const char* folder = std::getenv("HOLDFAST_FUZZ_SEEDS")) {
    int number = 0;
    for (const std::string& seed : found->second.seeds()) {
      std::ofstream(std::filesystem::path(folder) / ("seed-" + std::to_string(++number))) << seed;
    }
  }
}
}  // namespace

Target::Target(std::string_view name, void (*run)(std::string_view), Texts (*seeds)()) {
  Targets()[name] = {run, seeds};
}

std::string Join(const Texts& parts) {
  std::string joined;
  for (const std::string& part : parts) joined.append(&part == parts.data() ? "" : kMark) += part;
  return joined;
}

Texts Split(std::string_view input) {
  Texts parts;
  for (std::size_t end = 0; (end = input.find(kMark)) != std::string_view::npos;) {
    parts.emplace_back(input.substr(0, end));
    input.remove_prefix(end + kMark.size());
  }
  parts.emplace_back(input);
  return parts;
}

std::uint8_t TakeByte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<std::uint8_t>(input.front());
  input.remove_prefix(1);
  return byte;
}

std::string ScratchPath(std::string_view name) {
  static const ScratchFolder folder;
  return folder.path + "/" + std::string(name);
}
}  // namespace holdfast::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  holdfast::fuzz::Choose();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  holdfast::fuzz::chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
