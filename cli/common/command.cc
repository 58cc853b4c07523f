#include "cli/common/command.h"

#include <utility>

#include "core/api/errors.h"

namespace holdfast::cli {
Error UsageError(std::string message) { return kUsageError.Because(std::move(message)); }

Exit ExitFor(const Error& error) {
  if (error == errors::kUserEmpty || error == errors::kAuthFailed) return Exit::kDenied;
  if (error == errors::kUserNotFound || error == errors::kKeyNotFound) return Exit::kNotFound;
  switch (error.code) {
    case Code::kInvalidArgument:
      return Exit::kUsage;
    case Code::kNotFound:
      return Exit::kNotFound;
    case Code::kUnavailable:
    case Code::kDeadlineExceeded:
      return Exit::kUnavailable;
    case Code::kPermissionDenied:
    case Code::kUnauthenticated:
      return Exit::kDenied;
    case Code::kResourceExhausted:
      return Exit::kOverQuota;
    default:
      return Exit::kFailed;
  }
}
}  // namespace holdfast::cli
