#include <gtest/gtest.h>

#include <list>
#include <thread>

#include "tests/unit/core/io/loop_support.h"

namespace holdfast {
namespace {
// Notes each read with its name, and each end of a turn with a bar.
struct Costly final : Connection::Handler {
  Costly(Loop& on, std::unique_ptr<Connection> accepted, std::string& notes)
      : loop(on), connection(std::move(accepted)), order(notes) {
    connection->Start(*this, nullptr);
  }
  void OnOpen() override { open = true; }
  void OnData(std::string_view bytes) override {
    order += bytes;
    std::this_thread::sleep_for(15ms);
    loop.Defer([this] { order += '|'; });
  }
  void OnClosed(const Error& /*why*/) override {}
  [[nodiscard]] bool CanWait() const override { return true; }

  Loop& loop;
  std::unique_ptr<Connection> connection;
  std::string& order;
  bool open = false;
};

TEST(TurnTest, InputThatCanWaitIsLeftForTheNextTurnOnceThisOneIsLong) {
  Loop loop;
  std::string order;
  std::list<Costly> served;
  const auto listener = Listen(loop, {false, false, "127.0.0.1", 0}, {}, [&](auto connection) {
                          served.emplace_back(loop, std::move(connection), order);
                        }).value();
  std::list<Peer> clients;
  for (int i = 0; i < 3; ++i) clients.emplace_back(Dial(loop, listener->url()));
  ASSERT_TRUE(RunUntil(loop, [&] { return served.size() == 3 && served.back().open; }));
  for (const Peer& client : clients) client.connection->Write("x");
  ASSERT_TRUE(RunUntil(loop, [&] { return order.size() == 6; }));
  EXPECT_EQ(order, "x|x|x|");
}

TEST(TurnTest, ClientsWorkGivesWayToOtherWorkAndIsAllDone) {
  Loop loop;
  std::string order;
  for (int i = 0; i < 4; ++i) {
    loop.DeferIfFree([&] {
      order += 'x';
      std::this_thread::sleep_for(3ms);
      loop.Post([&] { order += '|'; });
    });
  }
  loop.Defer([&] { order += 'd'; });
  ASSERT_TRUE(RunUntil(loop, [&] { return order.size() == 9; }));
  EXPECT_EQ(order, "xdx||x|x|");
}
}  // namespace
}  // namespace holdfast
