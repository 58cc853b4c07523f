#pragma once
#include <string>

#include "core/base/instant.h"

namespace holdfast {
// EventBatch of a member's scheduled backups.
struct BackupReport {
  Duration saved_at{};    // Of the newest, since 1970. Zero with a problem.
  std::string saved{};    // Its name, if it has just been saved.
  std::string problem{};  // Why the latest attempt failed, if it did.
};
}  // namespace holdfast
