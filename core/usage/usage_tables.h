#pragma once
#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace holdfastpb {
class TopResponse;
}  // namespace holdfastpb

namespace holdfast {
// As in holdfastpb.UsageRow. Sums wrap around, so `watches` may also hold a fall.
struct UsageCounts {
  std::uint64_t calls = 0;
  std::uint64_t refusals = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t time_us = 0;
  std::uint64_t reading_us = 0;
  std::uint64_t watches = 0;
  std::uint64_t slow_calls = 0;
  std::uint64_t large_calls = 0;
  std::uint64_t large_bytes = 0;

  bool operator==(const UsageCounts&) const = default;
  UsageCounts& operator+=(const UsageCounts& more);
};

// What makes a row the busiest. Load weighs calls, watches, bytes and reading together.
enum class UsageOrder : std::uint8_t { kLoad, kCalls, kBytes, kTime, kWatches, kRefusals };
constexpr std::string_view kUsageOrders = "load|calls|bytes|time|watches|refusals";
// An empty name is kLoad.
std::optional<UsageOrder> ParseUsageOrder(std::string_view name);

struct UsageKey {
  std::string user;
  std::string name{};   // A caller's host, or a prefix in the store's own keys.
  std::string proxy{};  // The host of the proxy that the caller called.

  auto operator<=>(const UsageKey&) const = default;
};
using UsageTable = std::map<UsageKey, UsageCounts>;

// Drops all but the `most` busiest rows.
void KeepBusiest(UsageTable& table, std::size_t most, UsageOrder order = UsageOrder::kLoad);

// The same use, divided in three ways.
struct UsageTables {
  static constexpr std::size_t kMaxNameBytes = 256;  // Of a host or a prefix.

  // Cuts names that are too long.
  static UsageTables FromWire(const holdfastpb::TopResponse& report);
  // Adds the `most` busiest rows of each table, the busiest first.
  void ToWire(std::size_t most, UsageOrder order, holdfastpb::TopResponse& out) const;

  // Adds the rows of `user`, or all if that is empty. A row whose sum is zero is dropped.
  void Add(const UsageTables& more, std::string_view user = {});
  // Takes the watches out of the rows, and returns rows with those alone.
  UsageTables TakeWatches();
  // Adding the result undoes the adding of these tables' watches.
  [[nodiscard]] UsageTables NegatedWatches() const;
  [[nodiscard]] bool empty() const { return users.empty() && callers.empty() && prefixes.empty(); }
  bool operator==(const UsageTables&) const = default;

  UsageTable users;
  UsageTable callers;
  UsageTable prefixes;
};
inline constexpr std::array kUsageTables{&UsageTables::users, &UsageTables::callers,
                                         &UsageTables::prefixes};
}  // namespace holdfast
