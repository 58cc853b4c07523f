#include "cli/common/console.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/base/text.h"

namespace holdfast::cli {
namespace {
constexpr std::size_t kMaxInputBytes = std::size_t{1} << 30;

std::string SystemReason() { return std::system_category().message(errno); }

// The size of the printable character at the front; 0 if there is none.
std::size_t PrintableSize(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7f ? 1 : 0;
  const std::string_view character = text.substr(0, first < 0xe0 ? 2 : (first < 0xf0 ? 3 : 4));
  if (!IsUtf8(character)) return 0;
  const bool control = first == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0;
  return control ? 0 : character.size();
}
}  // namespace

Outcome Print(std::string_view text, Exit exit) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return exit;
  }
  return Error(Code::kInternal, "cannot write the output", SystemReason());
}

void PrintToStderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void Complain(std::string_view problem) {
  constexpr std::string_view kName = "holdfast: ";
  if (problem.starts_with(kName)) problem.remove_prefix(kName.size());
  PrintToStderr(fmt::format("{}{}\n", kName, Printable(problem)));
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::size_t size = PrintableSize(text);
    if (size > 0) {
      shown += text.substr(0, size);
    } else if (text[0] == '\n' || text[0] == '\t') {
      shown += text[0] == '\n' ? "\\n" : "\\t";
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(size > 0 ? size : 1);
  }
  return shown;
}

Status ReadInputInBlocks(const std::string& path,
                         absl::FunctionRef<Status(std::string_view)> take) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(
      path == "-" ? nullptr : std::fopen(path.c_str(), "rbe"), std::fclose);
  std::FILE* file = path == "-" ? stdin : opened.get();
  std::array<char, 65536> block{};
  while (file != nullptr && std::ferror(file) == 0) {
    if (std::feof(file) != 0) return {};
    const std::size_t size = std::fread(block.data(), 1, block.size(), file);
    if (std::ferror(file) == 0) HOLDFAST_TRY(take({block.data(), size}));
  }
  return UsageError(fmt::format("cannot read {}: {}", Quoted(path), SystemReason()));
}

Result<std::string> ReadInput(const std::string& path) {
  std::string text;
  HOLDFAST_TRY(ReadInputInBlocks(path, [&](std::string_view block) -> Status {
    if (text.append(block).size() <= kMaxInputBytes) return {};
    return UsageError(Quoted(path) + " is larger than 1 GiB");
  }));
  return text;
}

Result<std::string> ReadSecret(const std::string& path) {
  auto text = ReadInput(path);
  HOLDFAST_TRY(text);
  absl::StripAsciiWhitespace(&*text);
  if (text->empty()) return UsageError(Quoted(path) + " is empty");
  return text;
}

Result<std::string> ReadToken(const conf::Values& values, const std::string& flag) {
  if (values.Outranks(flag + "-file", flag)) return ReadSecret(values.Text(flag + "-file"));
  return values.Text(flag);
}
}  // namespace holdfast::cli
