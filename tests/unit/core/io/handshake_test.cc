#include <gtest/gtest.h>

#include <atomic>
#include <list>
#include <semaphore>

#include "tests/unit/core/io/loop_support.h"

namespace holdfast {
namespace {
struct Handshakes {
  std::atomic<int> begun = 0;
  std::counting_semaphore<> may_end{0};
};

// Passes text on as it is. Its handshake is the first byte, and lasts until the test ends it.
class SlowCipher final : public Cipher {
 public:
  explicit SlowCipher(Handshakes& handshakes) : handshakes_(handshakes) {}

  Status Open(std::string_view received, std::string& plain, std::string& wire) override {
    if (!established_) {
      ++handshakes_.begun;
      EXPECT_TRUE(handshakes_.may_end.try_acquire_for(60s));
      received.remove_prefix(1);
      wire += "hello";
      established_ = true;
    }
    plain += received;
    return {};
  }
  Status Seal(std::string_view plain, std::string& wire) override {
    wire += plain;
    return {};
  }
  void Close(std::string& /*wire*/) override {}
  [[nodiscard]] bool established() const override { return established_; }
  [[nodiscard]] std::string peer_name() const override { return {}; }
  [[nodiscard]] std::string_view enrolling_certificate() const override { return {}; }
  Status Recheck() override { return {}; }

 private:
  Handshakes& handshakes_;
  bool established_ = false;
};

struct Served final : Connection::Handler {
  Served(std::unique_ptr<Connection> accepted, Handshakes& handshakes)
      : connection(std::move(accepted)) {
    connection->Start(*this, std::make_unique<SlowCipher>(handshakes));
  }
  void OnData(std::string_view bytes) override { received += bytes; }
  void OnClosed(const Error& /*why*/) override { closed = true; }
  [[nodiscard]] bool CanWait() const override { return true; }

  std::unique_ptr<Connection> connection;
  std::string received;
  bool closed = false;
};

class HandshakeTest : public testing::Test {
 protected:
  // Returns once the server has accepted it.
  Peer& Connect(std::string_view text) {
    Peer& client = clients_.emplace_back(Dial(loop_, listener_->url()));
    client.connection->Write(text);
    const std::size_t before = served_.size();
    EXPECT_TRUE(RunUntil(loop_, [&] { return served_.size() > before; }));
    return client;
  }

  Handshakes handshakes_;
  Loop loop_;
  std::list<Served> served_;
  std::list<Peer> clients_;
  std::unique_ptr<Listener> listener_ =
      Listen(loop_, {false, false, "127.0.0.1", 0}, {}, [this](auto connection) {
        served_.emplace_back(std::move(connection), handshakes_);
      }).value();
};

TEST_F(HandshakeTest, TheLoopGoesOnMeanwhileAndLaterInputKeepsItsOrder) {
  Peer& client = Connect("!first ");
  ASSERT_TRUE(RunUntil(loop_, [&] { return handshakes_.begun == 1; }));
  client.connection->Write("second");
  client.connection->CloseWhenDrained();
  ASSERT_TRUE(RunUntil(loop_, [&] { return client.closed.has_value(); }));
  EXPECT_EQ(served_.front().received, "");

  handshakes_.may_end.release();
  ASSERT_TRUE(RunUntil(loop_, [&] { return served_.front().closed; }));
  EXPECT_EQ(served_.front().received, "first second");
}

TEST_F(HandshakeTest, AConnectionMayBeDestroyedDuringItsHandshakeOrBeforeItsTurn) {
  Connect("!running");
  ASSERT_TRUE(RunUntil(loop_, [&] { return handshakes_.begun == 1; }));
  Connect("!waiting");
  const Peer& last = Connect("!last");
  served_.pop_front();
  served_.pop_front();

  handshakes_.may_end.release(3);
  ASSERT_TRUE(RunUntil(loop_, [&] { return last.Heard("hello"); }));
  EXPECT_EQ(served_.front().received, "last");
  EXPECT_EQ(handshakes_.begun, 2);
}
}  // namespace
}  // namespace holdfast
