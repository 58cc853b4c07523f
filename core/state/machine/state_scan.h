#pragma once
#include <memory>

#include "core/api/state_machine.h"
#include "core/state/store/store.h"

namespace holdfast {
// For a scrub, which compares the members row by row.
std::unique_ptr<StateScan> ScanState(const Store& store);
}  // namespace holdfast
