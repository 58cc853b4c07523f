#include "gateway/http/share.h"

#include <array>
#include <atomic>

namespace holdfast::gateway {
namespace {
std::atomic<std::size_t>& UnitsOf(Share::Pool pool) {
  static std::array<std::atomic<std::size_t>, 2> units{};
  return units.at(static_cast<std::size_t>(pool));
}
}  // namespace

std::size_t Share::Total(Pool pool) { return UnitsOf(pool) * kUnitBytes; }

// A fall wraps around, and so subtracts.
void Share::Report(std::size_t bytes) const {
  UnitsOf(pool_) += bytes / kUnitBytes - bytes_ / kUnitBytes;
}
}  // namespace holdfast::gateway
