#include "core/watch/range_index.h"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <vector>

namespace holdfast {
namespace {
std::string AnyKey(Random& random) {
  std::string key;
  for (auto size = random.Below(4); size > 0; --size)
    key += static_cast<char>('a' + random.Below(4));
  return key;
}

TEST(RangeIndexTest, FindsExactlyTheRangesThatHoldAKey) {
  Random random(7);
  RangeIndex<KeyRange> index;
  std::set<KeyRange> model;
  for (int step = 0; step < 3000; ++step) {
    const KeyRange range{AnyKey(random), AnyKey(random)};
    if (random.Percent(45) && !model.empty()) {
      const auto it =
          model.lower_bound(range) == model.end() ? model.begin() : model.lower_bound(range);
      index.Erase(*index.Find(*it));
      model.erase(it);
    } else {
      index[range] = range;
      model.insert(range);
    }
    const std::string key = AnyKey(random);
    std::vector<KeyRange> found;
    index.ForEachHolding(key, [&](const KeyRange& holder) { found.push_back(holder); });
    std::vector<KeyRange> expected;
    for (const KeyRange& one : model) {
      if (one.Contains(key)) expected.push_back(one);
    }
    ASSERT_TRUE(found == expected) << "step " << step;
    ASSERT_EQ(index.size(), model.size());
  }
}
}  // namespace
}  // namespace holdfast
