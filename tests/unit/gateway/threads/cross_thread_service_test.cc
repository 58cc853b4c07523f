// Calls that cross from an I/O thread to the Service's. The test's thread is the Service's.
#include "gateway/threads/cross_thread_service.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

#include "core/api/errors.h"
#include "core/io/loop_thread.h"
#include "tests/unit/core/io/loop_support.h"

namespace holdfast::gateway {
namespace {
constexpr std::size_t kMaxAnswerBytes = 1 << 20;

// The client's end, which writes down all that it is told.
class Recorded final : public Call {
 public:
  explicit Recorded(std::string request) : Call({.method = Method::kWatch}, std::move(request)) {}
  [[nodiscard]] bool HasRoom() const override { return room; }

  std::string events;
  bool room = true;

 private:
  void DoAnnounce(std::size_t size) override { events += "(" + std::to_string(size) + ")"; }
  void DoSend(std::string_view message) override { events.append(message.substr(0, 8)) += ' '; }
  void DoEvict() override { events += "evicted "; }
  void DoFinish(const Status& status) override {
    events += status.ok() ? "ok" : status.error().message;
  }
};

class CrossThreadServiceTest : public testing::Test, private Service {
 protected:
  struct Listener final : CallListener {
    void OnMessage(std::string_view message) override {
      events.append(message.substr(0, 8)) += ' ';
    }
    void OnHalfClose() override { events += "half "; }
    void OnRoom() override { events += "room "; }
    void OnCancel() override { events += "cancel"; }
    std::string events;
  };

  CrossThreadServiceTest() { io_.Start("io-test"); }
  ~CrossThreadServiceTest() override { Destroy(); }

  void Destroy() {
    if (cross_thread_) cross_thread_->Close();
    io_.Stop();
    cross_thread_.reset();
  }

  template <typename Task>
  auto OnIoThread(Task task) {
    std::packaged_task<decltype(task())()> packaged(std::move(task));
    auto result = packaged.get_future();
    io_.loop().Post(
        [moved = std::make_shared<decltype(packaged)>(std::move(packaged))] { (*moved)(); });
    return result.get();
  }

  void Open() {
    OnIoThread([&] { cross_thread_->Serve(client_); });
    ASSERT_TRUE(Until([&] { return served_ != nullptr; }));
  }

  bool Until(const std::function<bool()>& condition) { return RunUntil(loop_, condition); }
  bool ClientSees(const std::string& events) {
    return Until([&] { return OnIoThread([&] { return client_->events == events; }); });
  }

  void Serve(CallPtr call) override {
    call->Listen(listener_);
    served_ = std::move(call);
  }

  Loop loop_;
  LoopThread io_;
  std::shared_ptr<Listener> listener_ = std::make_shared<Listener>();
  std::shared_ptr<Recorded> client_ = std::make_shared<Recorded>("request");
  CallPtr served_;
  std::unique_ptr<CrossThreadService> cross_thread_ =
      CrossThreadService::Make(io_.loop(), loop_, *this, kMaxAnswerBytes);
};

TEST_F(CrossThreadServiceTest, AllThatHappensToACallArrivesInOrder) {
  Open();
  EXPECT_EQ(served_->request(), "request");
  EXPECT_EQ(served_->info().method, Method::kWatch);
  OnIoThread([&] {
    client_->Deliver("one");
    client_->Deliver("two");
    client_->HalfClose();
  });
  ASSERT_TRUE(Until([&] { return listener_->events == "one two half "; }));
  served_->set_staleness(3s);
  served_->Announce(2);
  served_->Send("a");
  served_->Send("b");
  served_->Evict(errors::kNoLeader);
  EXPECT_TRUE(ClientSees("(2)a b evicted etcdserver: no leader"));
  EXPECT_EQ(client_->staleness(), 3s);
}

TEST_F(CrossThreadServiceTest, ACancellationReachesTheService) {
  Open();
  OnIoThread([&] { client_->Cancel(); });
  ASSERT_TRUE(Until([&] { return listener_->events == "cancel"; }));
  EXPECT_TRUE(served_->done());
}

TEST_F(CrossThreadServiceTest, AStreamHasNoRoomUntilItsClientHasSome) {
  client_->room = false;
  Open();
  served_->Send(std::string(200'000, 'x'));
  EXPECT_FALSE(served_->HasRoom());
  ASSERT_TRUE(ClientSees("xxxxxxxx "));
  OnIoThread([&] { client_->Deliver("behind"); });
  ASSERT_TRUE(Until([&] { return listener_->events == "behind "; }));
  EXPECT_FALSE(served_->HasRoom());
  OnIoThread([&] {
    client_->room = true;
    client_->NotifyRoom();
  });
  ASSERT_TRUE(Until([&] { return listener_->events == "behind room "; }));
  EXPECT_TRUE(served_->HasRoom());
}

TEST_F(CrossThreadServiceTest, LargeAnswersFailWhileTooManyWaitAndNoneIsLeftOutOfAStream) {
  Open();
  served_->Send(std::string(kMaxAnswerBytes + 1, 'x'));
  served_->Send(std::string(2000, 'y'));
  served_->Send("small");
  EXPECT_TRUE(ClientSees("xxxxxxxx holdfast: too many large answers are unread"));
  EXPECT_TRUE(Until([&] { return listener_->events.ends_with("cancel"); }));
}

TEST_F(CrossThreadServiceTest, TheIoThreadWaitsForAServiceThatIsBehindAndLosesNothing) {
  Open();
  std::atomic<int> sent = 0;
  const std::function<void()> send = [&] {
    client_->Deliver(std::string(std::size_t{1} << 20, 'm'));
    if (++sent < 40) io_.loop().Post(send);
  };
  io_.loop().Post(send);
  while (sent < 16) std::this_thread::yield();
  std::this_thread::sleep_for(20ms);  // Time to go too far, if it would.
  EXPECT_LE(sent, 18);
  EXPECT_TRUE(Until([&] { return listener_->events.size() == 40 * std::size("mmmmmmmm"); }));
  Destroy();
}

TEST_F(CrossThreadServiceTest, DestroyingItCancelsTheServicesCalls) {
  Open();
  Destroy();
  EXPECT_EQ(listener_->events, "cancel");
}
}  // namespace
}  // namespace holdfast::gateway
