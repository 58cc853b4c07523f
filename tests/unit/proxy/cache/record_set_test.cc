#include "proxy/cache/record_set.h"

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "core/base/random.h"

namespace holdfast::proxy {
namespace {
using Records = std::vector<const Record*>;

Records RecordsOf(const RecordSet::Snapshot& snapshot) {
  Records all;
  for (std::size_t block = 0; block < snapshot.blocks(); ++block) {
    for (const RecordPtr& record : snapshot.block(block)) all.push_back(record.get());
  }
  EXPECT_EQ(all.size(), snapshot.count());
  return all;
}

TEST(RecordSetTest, ActsAsAMapWhoseSnapshotsNeverChange) {
  Random random(1);
  const auto any_key = [&] { return std::to_string(random.Next() % 5000); };
  RecordSet set;
  std::map<std::string, RecordPtr> model;
  std::vector<std::pair<RecordSet::Snapshot, Records>> snapshots;
  for (int step = 0; step < 80'000; ++step) {
    const std::string key = any_key();
    const RecordPtr old = model.contains(key) ? model[key] : nullptr;
    ASSERT_EQ(set.Find(key), old.get());
    // It grows until blocks split, and then shrinks until they merge.
    if (step < 20'000 && step % 4 != 0) {
      model[key] = Record::Make({key, "v", Revision(1), Revision(step + 1), 1});
      ASSERT_EQ(set.Put(model[key]), old);
    } else {
      model.erase(key);
      ASSERT_EQ(set.Erase(key), old);
    }
    if (step % 500 != 0) continue;
    const KeyRange range = KeyRange::WithPrefix(any_key().substr(0, random.Next() % 4));
    Records expected;
    for (const auto& [name, record] : model) {
      if (range.Contains(name)) expected.push_back(record.get());
    }
    snapshots.emplace_back(set.Read(range), expected);
  }
  for (const auto& [snapshot, expected] : snapshots) EXPECT_EQ(RecordsOf(snapshot), expected);
}
}  // namespace
}  // namespace holdfast::proxy
