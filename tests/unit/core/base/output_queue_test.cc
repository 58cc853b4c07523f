#include "core/base/output_queue.h"

#include <gtest/gtest.h>

#include "core/base/random.h"

namespace holdfast {
namespace {
TEST(OutputQueueTest, GivesBackWhatWasAppendedAndKeepsLargeSharedBytesInPlace) {
  Random random(1);
  const SharedBytes shared(std::string(3000, 's') + std::string(3000, 't'));
  OutputQueue queue;
  std::string model;
  bool in_place = false;
  for (int step = 0; step < 5000; ++step) {
    const std::string copied = std::to_string(step);
    const SharedBytes part = shared.Slice(shared.view().substr(random.Next() % shared.size()));
    const OutputBytes bytes = random.Next() % 2 == 0 ? OutputBytes(copied) : OutputBytes(part);
    queue.Append(bytes);
    model += bytes.view;
    if (random.Next() % 4 != 0) continue;
    const std::size_t size = std::min<std::size_t>(random.Next() % 20'000, model.size());
    std::string front;
    queue.ForEach(size, [&](const OutputBytes& piece) {
      in_place |= piece.view.end() == shared.view().end();
      front += piece.view;
      return true;
    });
    ASSERT_EQ(front, model.substr(0, size));
    queue.Drop(size);
    ASSERT_EQ(queue.size(), model.erase(0, size).size());
  }
  EXPECT_TRUE(in_place);
}
}  // namespace
}  // namespace holdfast
