#pragma once
#include <functional>
#include <memory>

#include "core/api/state_machine.h"
#include "core/state/store/store.h"

// The whole state, in the shapes in which the replica takes it.
namespace holdfast {
std::unique_ptr<StateReader> PinState(const Store& store);
// `installed` runs right after `store` has been replaced.
std::unique_ptr<StateLoader> LoadState(Store& store, std::function<void()> installed);
std::unique_ptr<StateScan> ScanState(const Store& store);
}  // namespace holdfast
