#pragma once
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace holdfastpb {
class DescribeResponse;
}  // namespace holdfastpb

namespace holdfast {
struct QuotaUse {
  std::string tenant;
  std::string_view resource;  // "bytes", "keys" or "leases".
  std::int64_t used = 0;
  std::int64_t limit = 0;  // Above zero.

  [[nodiscard]] double ratio() const {
    return static_cast<double>(used) / static_cast<double>(limit);
  }
  [[nodiscard]] bool nearly_full() const { return ratio() >= 0.9; }
};

// Adds findings to a description that is otherwise complete: what is wrong, and what to do about
// it. The most severe come first. `doctor` and the console both show these, so they cannot
// disagree.
//
// `kept_bytes` is the size of the store without the history that writes may drop.
void Diagnose(std::int64_t kept_bytes, std::span<const QuotaUse> quotas,
              holdfastpb::DescribeResponse& view);
}  // namespace holdfast
