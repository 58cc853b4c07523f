#pragma once
#include "core/base/result.h"

namespace holdfast::errors {
// The answer to an ordinary write.
inline constexpr ErrorKind kImporting{
    Code::kFailedPrecondition,
    "holdfast: an import is under way, and writes wait for its cut-over"};
inline constexpr ErrorKind kCannotImport{Code::kFailedPrecondition, "holdfast: cannot import"};
// Another run has taken the import over, or has ended it.
inline constexpr ErrorKind kImportTakenOver{Code::kAborted,
                                            "holdfast: the import is not this run's"};
// The step does not start where the last one ended. Its sender should ask where that is.
inline constexpr ErrorKind kImportOutOfStep{Code::kAborted, "holdfast: the import is elsewhere"};
}  // namespace holdfast::errors
