#pragma once
#include <cstdint>
#include <string>
#include <string_view>

namespace holdfast {
enum class LogLevel : std::uint8_t { kDebug, kInfo, kWarn, kError };

// Where a module says what happened. Writing never blocks. Never pass a secret.
class Logger {
 public:
  virtual ~Logger() = default;
  virtual void Write(LogLevel level, std::string_view line) = 0;

  void Debug(std::string_view line) { Write(LogLevel::kDebug, line); }
  void Info(std::string_view line) { Write(LogLevel::kInfo, line); }
  void Warn(std::string_view line) { Write(LogLevel::kWarn, line); }
  void Fault(std::string_view line) { Write(LogLevel::kError, line); }
};

// A user's text made safe for one line of a log or a message: in double quotes, with quotes,
// backslashes and all but printable ASCII escaped, and cut after 200 bytes.
std::string Quoted(std::string_view text);
}  // namespace holdfast
