#pragma once
#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>

#include "cli/common/command.h"
#include "conf/values.h"
#include "core/base/logger.h"
#include "core/base/result.h"

// The standard streams, and the files that a command line names.
namespace holdfast::cli {
// Writes to standard output at once, and gives `exit`. Fails if the output is full or closed.
Outcome Print(std::string_view text, Exit exit = Exit::kOk);
// Writes to standard error.
void PrintToStderr(std::string_view text);
// Writes to standard error, as one line under the program's name.
void Complain(std::string_view problem);

// Passes warnings on to Complain, if it is `enabled`.
class ConsoleLogger final : public Logger {
 public:
  explicit ConsoleLogger(bool enabled) : enabled_(enabled) {}
  void Write(LogLevel level, std::string_view line) override {
    if (enabled_ && level >= LogLevel::kWarn) Complain(line);
  }

 private:
  bool enabled_;
};

// With control characters, and bytes that are not UTF-8, written as escapes, so that it stays on
// one line and cannot command a terminal.
std::string Printable(std::string_view text);

// The whole of a file of at most 1 GiB. "-" is standard input.
Result<std::string> ReadInput(const std::string& path);
// Gives `take` a file of any size, a block at a time, until that fails.
Status ReadInputInBlocks(const std::string& path, absl::FunctionRef<Status(std::string_view)> take);
// ReadInput, without white space at either end. It may not be empty.
Result<std::string> ReadSecret(const std::string& path);
// From --token or --token-file; empty if there is neither.
Result<std::string> ReadToken(const conf::Values& values, const std::string& flag = "token");
}  // namespace holdfast::cli
