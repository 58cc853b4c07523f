#include "conf/setting.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "conf/units.h"
#include "core/base/result.h"

namespace holdfast::conf {
namespace {
std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, change});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}
}  // namespace

std::string_view Interned(std::string text) {
  static std::set<std::string> texts;
  return *texts.insert(std::move(text)).first;
}

std::string_view Default(Duration time) {
  HOLDFAST_CHECK(ParseDuration(FormatDuration(time)) == time);
  return Interned(FormatDuration(time));
}

std::string_view DefaultSize(std::uint64_t bytes) {
  std::string text = FormatBytes(static_cast<std::int64_t>(bytes));
  std::erase(text, ' ');
  HOLDFAST_CHECK(ParseBytes(text) == static_cast<std::int64_t>(bytes));
  return Interned(std::move(text));
}

const Setting* Find(const Table& table, std::string_view name) {
  for (const Group& group : table) {
    for (const Setting& setting : group.settings) {
      const auto aliases = SplitList(setting.aliases, ' ');
      if (setting.name == name || std::count(aliases.begin(), aliases.end(), name) > 0) {
        return &setting;
      }
    }
  }
  return nullptr;
}

std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& candidates) {
  word = word.substr(0, 100);
  std::string_view best;
  std::size_t least = std::max<std::size_t>(1, word.size() / 3) + 1;
  for (const std::string_view candidate : candidates) {
    const std::size_t distance = EditDistance(word, candidate);
    if (distance < least) {
      least = distance;
      best = candidate;
    }
  }
  if (!best.empty() || word.size() < 4) return best;
  const auto longer = std::find_if(candidates.begin(), candidates.end(),
                                   [&](std::string_view name) { return name.starts_with(word); });
  return longer == candidates.end() ? "" : *longer;
}

std::string_view NearestSetting(const Table& table, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Group& group : table) {
    for (const Setting& setting : group.settings) names.push_back(setting.name);
  }
  return Nearest(name, names);
}
}  // namespace holdfast::conf
