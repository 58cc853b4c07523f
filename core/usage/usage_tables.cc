#include "core/usage/usage_tables.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "core/api/reports/top.pb.h"
#include "core/base/text.h"

namespace holdfast {
namespace {
using holdfastpb::UsageRow;

struct CountField {
  std::uint64_t UsageCounts::*count;
  std::uint64_t (UsageRow::*get)() const;
  void (UsageRow::*set)(std::uint64_t);
};
constexpr CountField kCountFields[] = {
    {&UsageCounts::calls, &UsageRow::calls, &UsageRow::set_calls},
    {&UsageCounts::refusals, &UsageRow::refusals, &UsageRow::set_refusals},
    {&UsageCounts::received_bytes, &UsageRow::received_bytes, &UsageRow::set_received_bytes},
    {&UsageCounts::sent_bytes, &UsageRow::sent_bytes, &UsageRow::set_sent_bytes},
    {&UsageCounts::time_us, &UsageRow::time_us, &UsageRow::set_time_us},
    {&UsageCounts::reading_us, &UsageRow::reading_us, &UsageRow::set_reading_us},
    {&UsageCounts::watches, &UsageRow::watches, &UsageRow::set_watches},
    {&UsageCounts::slow_calls, &UsageRow::slow_calls, &UsageRow::set_slow_calls},
    {&UsageCounts::large_calls, &UsageRow::large_calls, &UsageRow::set_large_calls},
    {&UsageCounts::large_bytes, &UsageRow::large_bytes, &UsageRow::set_large_bytes},
};

// In bytes: a small call takes about as long as sending 2 KiB, which is 10 microseconds.
std::uint64_t LoadOf(const UsageCounts& counts) {
  return counts.received_bytes + counts.sent_bytes + 2048 * (counts.calls + counts.watches) +
         200 * counts.reading_us;
}

std::uint64_t RankOf(const UsageCounts& counts, UsageOrder order) {
  switch (order) {
    case UsageOrder::kCalls:
      return counts.calls;
    case UsageOrder::kBytes:
      return counts.received_bytes + counts.sent_bytes;
    case UsageOrder::kTime:
      return counts.time_us;
    case UsageOrder::kWatches:
      return counts.watches;
    case UsageOrder::kRefusals:
      return counts.refusals;
    case UsageOrder::kLoad:
      break;
  }
  return LoadOf(counts);
}

struct RankedRow {
  std::uint64_t rank;
  std::uint64_t load;
  std::size_t place;  // In the table, so that equal rows go by name.
  UsageTable::const_iterator row;
};

// Returns every row. The `most` busiest come first, in order.
std::vector<RankedRow> Ranked(const UsageTable& table, std::size_t most, UsageOrder order) {
  std::vector<RankedRow> rows;
  rows.reserve(table.size());
  for (auto row = table.begin(); row != table.end(); ++row)
    rows.push_back({RankOf(row->second, order), LoadOf(row->second), rows.size(), row});
  const auto busier = [](const RankedRow& a, const RankedRow& b) {
    return std::tie(a.rank, a.load, b.place) > std::tie(b.rank, b.load, a.place);
  };
  const auto sorted = static_cast<std::ptrdiff_t>(std::min(most, rows.size()));
  std::partial_sort(rows.begin(), rows.begin() + sorted, rows.end(), busier);
  return rows;
}

UsageCounts CountsOf(const UsageRow& row) {
  UsageCounts counts;
  for (const CountField& field : kCountFields) counts.*field.count = (row.*field.get)();
  return counts;
}
}  // namespace

UsageCounts& UsageCounts::operator+=(const UsageCounts& more) {
  for (const CountField& field : kCountFields) this->*field.count += more.*field.count;
  return *this;
}

std::optional<UsageOrder> ParseUsageOrder(std::string_view name) {
  if (name.empty()) return UsageOrder::kLoad;
  const std::vector<std::string_view> names = SplitList(kUsageOrders, '|');
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<UsageOrder>(found - names.begin());
}

void KeepBusiest(UsageTable& table, std::size_t most, UsageOrder order) {
  if (table.size() <= most) return;
  const auto rows = Ranked(table, most, order);
  for (std::size_t i = most; i < rows.size(); ++i) table.erase(rows[i].row);
}

UsageTables UsageTables::FromWire(const holdfastpb::TopResponse& report) {
  const auto cut = [](const std::string& name) { return name.substr(0, kMaxNameBytes); };
  UsageTables tables;
  for (const UsageRow& row : report.tenants()) tables.users[{row.user()}] += CountsOf(row);
  for (const UsageRow& row : report.callers())
    tables.callers[{row.user(), cut(row.address()), cut(row.proxy())}] += CountsOf(row);
  for (const UsageRow& row : report.prefixes())
    tables.prefixes[{row.user(), cut(row.prefix())}] += CountsOf(row);
  return tables;
}

void UsageTables::ToWire(std::size_t most, UsageOrder order, holdfastpb::TopResponse& out) const {
  const auto write = [&](const UsageTable& table, auto& to, const auto& name) {
    auto rows = Ranked(table, most, order);
    rows.resize(std::min(most, rows.size()));
    for (const RankedRow& ranked : rows) {
      const auto& [key, counts] = *ranked.row;
      UsageRow& row = *to.Add();
      row.set_user(key.user);
      name(key, row);
      for (const CountField& field : kCountFields) (row.*field.set)(counts.*field.count);
    }
  };
  write(users, *out.mutable_tenants(), [](const UsageKey&, UsageRow&) {});
  write(callers, *out.mutable_callers(), [](const UsageKey& key, UsageRow& row) {
    row.set_address(key.name);
    row.set_proxy(key.proxy);
  });
  write(prefixes, *out.mutable_prefixes(),
        [](const UsageKey& key, UsageRow& row) { row.set_prefix(key.name); });
}

void UsageTables::Add(const UsageTables& more, std::string_view user) {
  const UsageKey first{std::string(user)};
  for (const auto table : kUsageTables) {
    const UsageTable& from = more.*table;
    UsageTable& to = this->*table;
    for (auto row = from.lower_bound(first); row != from.end(); ++row) {
      if (!user.empty() && row->first.user != user) break;
      const auto sum = to.try_emplace(row->first).first;
      if ((sum->second += row->second) == UsageCounts()) to.erase(sum);
    }
  }
}

UsageTables UsageTables::TakeWatches() {
  UsageTables taken;
  for (const auto table : kUsageTables) {
    for (auto& [key, counts] : this->*table) {
      if (counts.watches != 0) (taken.*table)[key].watches = std::exchange(counts.watches, 0);
    }
    std::erase_if(this->*table, [](const auto& row) { return row.second == UsageCounts(); });
  }
  return taken;
}

UsageTables UsageTables::NegatedWatches() const {
  UsageTables negated;
  for (const auto table : kUsageTables) {
    for (const auto& [key, counts] : this->*table) (negated.*table)[key].watches -= counts.watches;
  }
  return negated;
}
}  // namespace holdfast
