// Calls that cross from an I/O thread to the Service's. The test's thread is the Service's.
#include "gateway/threads/crossing.h"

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

  std::string story;
  bool room = true;

 private:
  void DoAnnounce(std::size_t size) override { story += "(" + std::to_string(size) + ")"; }
  void DoSend(std::string_view message) override { story.append(message.substr(0, 8)) += ' '; }
  void DoEvict() override { story += "evicted "; }
  void DoFinish(const Status& status) override {
    story += status.ok() ? "ok" : status.error().message;
  }
};

class CrossingTest : public testing::Test, private Service {
 protected:
  struct Ear final : CallListener {
    void OnMessage(std::string_view message) override { story.append(message.substr(0, 8)) += ' '; }
    void OnHalfClose() override { story += "half "; }
    void OnRoom() override { story += "room "; }
    void OnCancel() override { story += "cancel"; }
    std::string story;
  };

  CrossingTest() { io_.Start("io-test"); }
  ~CrossingTest() override { Destroy(); }

  void Destroy() {
    if (crossing_) crossing_->Close();
    io_.Stop();
    crossing_.reset();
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
    OnIoThread([&] { crossing_->Serve(client_); });
    ASSERT_TRUE(Until([&] { return twin_ != nullptr; }));
  }

  bool Until(const std::function<bool()>& condition) { return RunUntil(loop_, condition); }
  bool ClientHears(const std::string& story) {
    return Until([&] { return OnIoThread([&] { return client_->story == story; }); });
  }

  void Serve(CallPtr call) override {
    call->Listen(ear_);
    twin_ = std::move(call);
  }

  Loop loop_;
  LoopThread io_;
  std::shared_ptr<Ear> ear_ = std::make_shared<Ear>();
  std::shared_ptr<Recorded> client_ = std::make_shared<Recorded>("request");
  CallPtr twin_;
  std::unique_ptr<Crossing> crossing_ = Crossing::Make(io_.loop(), loop_, *this, kMaxAnswerBytes);
};

TEST_F(CrossingTest, AllThatHappensToACallArrivesInOrder) {
  Open();
  EXPECT_EQ(twin_->request(), "request");
  EXPECT_EQ(twin_->info().method, Method::kWatch);
  OnIoThread([&] {
    client_->Deliver("one");
    client_->Deliver("two");
    client_->HalfClose();
  });
  ASSERT_TRUE(Until([&] { return ear_->story == "one two half "; }));
  twin_->set_staleness(3s);
  twin_->Announce(2);
  twin_->Send("a");
  twin_->Send("b");
  twin_->Evict(errors::kNoLeader);
  EXPECT_TRUE(ClientHears("(2)a b evicted etcdserver: no leader"));
  EXPECT_EQ(client_->staleness(), 3s);
}

TEST_F(CrossingTest, ACancellationReachesTheService) {
  Open();
  OnIoThread([&] { client_->Cancel(); });
  ASSERT_TRUE(Until([&] { return ear_->story == "cancel"; }));
  EXPECT_TRUE(twin_->done());
}

TEST_F(CrossingTest, AStreamHasNoRoomUntilItsClientHasSome) {
  client_->room = false;
  Open();
  twin_->Send(std::string(200'000, 'x'));
  EXPECT_FALSE(twin_->HasRoom());
  ASSERT_TRUE(ClientHears("xxxxxxxx "));
  OnIoThread([&] { client_->Deliver("behind"); });
  ASSERT_TRUE(Until([&] { return ear_->story == "behind "; }));
  EXPECT_FALSE(twin_->HasRoom());
  OnIoThread([&] {
    client_->room = true;
    client_->NotifyRoom();
  });
  ASSERT_TRUE(Until([&] { return ear_->story == "behind room "; }));
  EXPECT_TRUE(twin_->HasRoom());
}

TEST_F(CrossingTest, LargeAnswersFailWhileTooManyWaitAndNoneIsLeftOutOfAStream) {
  Open();
  twin_->Send(std::string(kMaxAnswerBytes + 1, 'x'));
  twin_->Send(std::string(2000, 'y'));
  twin_->Send("small");
  EXPECT_TRUE(ClientHears("xxxxxxxx holdfast: too many large answers are unread"));
  EXPECT_TRUE(Until([&] { return ear_->story.ends_with("cancel"); }));
}

TEST_F(CrossingTest, TheIoThreadWaitsForAServiceThatIsBehindAndLosesNothing) {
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
  EXPECT_TRUE(Until([&] { return ear_->story.size() == 40 * std::size("mmmmmmmm"); }));
  Destroy();
}

TEST_F(CrossingTest, DestroyingItCancelsTheTwins) {
  Open();
  Destroy();
  EXPECT_EQ(ear_->story, "cancel");
}
}  // namespace
}  // namespace holdfast::gateway
