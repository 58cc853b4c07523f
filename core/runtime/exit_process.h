#pragma once
#include "core/env/member_options.h"

namespace holdfast {
// Ends the process without touching the disk; for ExitCode::kRejoin, runs it again in its place.
[[noreturn]] void ExitProcess(ExitCode code);
}  // namespace holdfast
