#include "core/state/lease/pinnable_map.h"

#include <gtest/gtest.h>

#include <list>

#include "core/base/random.h"

namespace holdfast {
namespace {
using Map = PinnableMap<std::uint64_t, std::string>;

int images_made = 0;

Map::Image Copy(std::uint64_t /*key*/, const std::string& value) {
  ++images_made;
  return {value};
}

struct Reading {
  explicit Reading(const Map& map) : expected(map.all()), reader(map, Copy) {}
  bool Step(std::size_t size) {
    return reader.Step(size, [this](std::uint64_t key, const std::string& value) {
      EXPECT_TRUE(seen.empty() || seen.rbegin()->first < key);
      seen[key] = value;
    });
  }

  Map::Rows expected;
  Map::Rows seen;
  Map::Reader reader;
};

TEST(PinnableMapTest, EachReaderSeesTheRowsOfItsMomentHoweverTheyChange) {
  Random random(1);
  Map map;
  std::list<Reading> readings;
  int finished = 0;
  for (int i = 0; i < 30'000; ++i) {
    const std::uint64_t key = random.Below(60);
    if (map.Find(key) == nullptr) {
      map.Add(key, std::to_string(i));
    } else if (random.Below(2) == 0) {
      *map.Edit(key) += '+';
    } else {
      map.Remove(key);
    }
    if (random.Below(1000) == 0) map = {};
    if (random.Below(30) == 0) readings.emplace_back(map);
    readings.remove_if([&](Reading& reading) {
      if (random.Below(4) != 0 || reading.Step(random.Below(300))) return false;
      EXPECT_EQ(reading.seen, reading.expected);
      ++finished;
      return true;
    });
  }
  EXPECT_GT(finished, 500);
}

TEST(PinnableMapTest, PinningCopiesNothingAndAChangeSavesOnlyItsRowOnce) {
  Map map;
  for (std::uint64_t key = 0; key < 10'000; ++key) map.Add(key, "value");
  images_made = 0;
  Reading reading(map);
  EXPECT_EQ(images_made, 0);
  *map.Edit(5000) = "one";
  *map.Edit(5000) = "two";
  EXPECT_EQ(images_made, 1);
  reading.Step(1000);
  EXPECT_LT(images_made, 20);
}
}  // namespace
}  // namespace holdfast
