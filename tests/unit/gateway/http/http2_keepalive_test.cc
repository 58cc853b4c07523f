#include "gateway/http/http2_keepalive.h"

#include <gtest/gtest.h>

namespace holdfast::gateway {
namespace {
using enum Http2Keepalive::Action;

TEST(Http2KeepaliveTest, ASilentClientIsPingedAndThenGivenUp) {
  GatewayOptions options;
  options.keepalive_interval = 10s;
  options.keepalive_timeout = 3s;
  Http2Keepalive keepalive(options, Instant(0s));
  EXPECT_EQ(keepalive.OnTimer(Instant(9s)), kNone);
  EXPECT_EQ(keepalive.OnTimer(Instant(10s)), kPing);
  keepalive.OnInput(Instant(12s));
  EXPECT_EQ(keepalive.due(), Instant(22s));
  EXPECT_EQ(keepalive.OnTimer(Instant(30s)), kPing);
  EXPECT_EQ(keepalive.OnTimer(Instant(32s)), kNone) << "the time counts from the ping";
  EXPECT_EQ(keepalive.OnTimer(Instant(33s)), kClose);
  options.keepalive_timeout = 0s;
  EXPECT_EQ(Http2Keepalive(options, Instant(0s)).due(), kNever);
}

TEST(Http2KeepaliveTest, TheThirdEarlyPingSinceAnAnswerIsTooMany) {
  GatewayOptions options;
  Http2Keepalive keepalive(options, Instant(0s));
  for (int i = 0; i < 9; ++i) EXPECT_TRUE(keepalive.OnPing(Instant(1s)));
  options.keepalive_min_time = 5s;
  for (const auto time : {10s, 15s, 20s, 21s, 22s}) EXPECT_TRUE(keepalive.OnPing(Instant(time)));
  keepalive.OnAnswerSent();
  for (const auto time : {23s, 24s, 25s}) EXPECT_TRUE(keepalive.OnPing(Instant(time)));
  EXPECT_FALSE(keepalive.OnPing(Instant(26s)));
}
}  // namespace
}  // namespace holdfast::gateway
