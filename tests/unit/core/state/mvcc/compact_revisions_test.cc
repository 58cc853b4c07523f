#include "core/state/mvcc/compact_revisions.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "core/base/random.h"

namespace holdfast {
namespace {
TEST(CompactRevisionsTest, AgreesWithOneRevisionForEachKeyAndKeepsNoNeedlessStep) {
  constexpr std::size_t kKeys = 12;
  const auto key = [](std::size_t n) { return std::string(n % kKeys, 'k'); };
  std::array<Revision, kKeys> model{};
  CompactRevisions revisions;
  Random random(1);
  for (int i = 0; i < 5000; ++i) {
    const std::size_t begin = random.Below(kKeys);
    const std::size_t end = begin + 1 + random.Below(kKeys - begin);
    const Revision revision(static_cast<std::int64_t>(random.Below(6)));
    const bool raise = random.Below(2) == 0;
    const KeyRange range{key(begin), key(end)};
    raise ? revisions.Raise(range, revision) : revisions.Lower(range, revision);
    for (std::size_t n = begin; n < end; ++n) {
      model[n] = raise ? std::max(model[n], revision) : std::min(model[n], revision);
    }

    CompactRevisions::Steps steps;
    for (std::size_t n = 0; n < kKeys; ++n) {
      if (n == 0 || model[n] != model[n - 1]) steps[key(n)] = model[n];
    }
    ASSERT_EQ(revisions.steps(), steps);
    ASSERT_EQ(revisions.Lowest({}), *std::min_element(model.begin(), model.end()));
    ASSERT_EQ(revisions.Highest({}), *std::max_element(model.begin(), model.end()));
  }
}
}  // namespace
}  // namespace holdfast
