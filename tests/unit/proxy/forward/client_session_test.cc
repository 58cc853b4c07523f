#include "proxy/forward/client_session.h"

#include <gtest/gtest.h>

namespace holdfast::proxy {
namespace {
TEST(ClientSessionTest, TheFloorWaitsForTheOldestUnfinishedWrite) {
  ClientSession session;
  const std::uint64_t first = session.Begin();
  while (!session.full()) session.Finish(session.Begin());
  EXPECT_EQ(session.Stamp(first).floor, first);
  session.Finish(first);
  const std::uint64_t next = session.Begin();
  EXPECT_EQ(next, first + 4096);
  EXPECT_EQ(session.Stamp(next).floor, next);
}
}  // namespace
}  // namespace holdfast::proxy
