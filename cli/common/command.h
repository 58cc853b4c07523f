#pragma once
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "conf/values.h"
#include "core/base/result.h"

// The command line. Each command is one row, from which its parsing, --help and completion follow.
// Answers go to standard output and everything else to standard error.
namespace holdfast::cli {
using conf::Kind;
using conf::Setting;

// docs/reference/cli.md lists these for scripts, so their numbers never change.
enum class Exit : std::uint8_t {
  kOk = 0,
  kFailed = 1,
  kUsage = 2,
  kNotFound = 3,
  kConditionFailed = 4,
  kUnavailable = 5,
  kDenied = 6,
  kOverQuota = 7,
  kLockLost = 8,
};

// An error is printed, and turned into its exit code.
using Outcome = Result<Exit>;

// Decides which shared flags and environment variables a command takes.
enum class Family : std::uint8_t { kLocal, kClient, kServe, kProxy };

constexpr std::size_t kAnyNumber = std::numeric_limits<std::size_t>::max();

struct Command {
  std::string_view name;       // One word or two.
  std::string_view arguments;  // As --help shows them.
  std::size_t min_words;
  std::size_t max_words;
  std::string_view summary;
  std::string_view examples;  // One to a line.
  Outcome (*run)(const conf::Values& values);
  std::vector<conf::Setting> options = {};
  Family family = Family::kClient;
};

// Each of these is defined beside the commands that it lists.
std::vector<Command> ServerCommands();
std::vector<Command> KeyCommands();
std::vector<Command> HistoryCommands();
std::vector<Command> LeaseCommands();
std::vector<Command> ClusterCommands();
std::vector<Command> DiagnosticCommands();
std::vector<Command> RepairCommands();
std::vector<Command> MaintenanceCommands();
std::vector<Command> BackupCommands();
std::vector<Command> AccessCommands();
std::vector<Command> CertCommands();
std::vector<Command> ImportCommands();
std::vector<Command> BenchCommands();

// A mistake in the command line or in a file that it names.
inline constexpr ErrorKind kUsageError{Code::kInvalidArgument, "usage"};
Error UsageError(std::string message);
Exit ExitFor(const Error& error);
}  // namespace holdfast::cli
