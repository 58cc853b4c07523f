#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "core/io/log.h"
#include "tests/unit/core/io/loop_support.h"

namespace holdfast {
namespace {
std::string ScratchPath(const std::string& name) {
  std::string path = testing::TempDir() + "holdfast-" + std::to_string(getpid()) + name;
  unlink(path.c_str());
  return path;
}

TEST(LoopTest, DeferredWorkFollowsItsTurnAndPrecedesTheNext) {
  Loop loop;
  std::string order;
  loop.Post([&] {
    loop.Defer([&] {
      loop.Post([&] { order += 'd'; });
      loop.Defer([&] { order += 'c'; });
      order += 'b';
    });
    order += 'a';
  });
  ASSERT_TRUE(RunUntil(loop, [&] { return order.size() == 4; }));
  EXPECT_EQ(order, "abcd");
}

TEST(LoopTest, ATimerFiresOnlyForItsLastSetting) {
  Loop loop;
  std::string fired;
  Timer cancelled(loop, [&] { fired += "cancelled"; });
  Timer later(loop, [&] { fired += "later"; });
  std::optional<Timer> destroyed(std::in_place, loop, [&] { fired += "destroyed"; });
  std::unique_ptr<Timer> sooner;
  sooner = std::make_unique<Timer>(loop, [&] {
    sooner.reset();
    fired += "sooner";
  });
  for (Timer* timer : {&cancelled, &later, &*destroyed}) timer->Set(Now());
  sooner->Set(Now() + 1h);
  cancelled.Set(kNever);
  later.Set(Now() + 1h);
  destroyed.reset();
  sooner->Set(Now() + 5ms);
  ASSERT_TRUE(RunUntil(loop, [&] { return !sooner; }));
  EXPECT_EQ(fired, "sooner");
}

TEST(LoopTest, AWorkerRunsJobsElsewhereAndReportsOnTheLoopInOrder) {
  Loop loop;
  const auto here = std::this_thread::get_id();
  const auto worker = StartWorker(loop, true);
  std::string done;
  for (const char name : {'a', 'b'}) {
    worker->Run([&] { EXPECT_NE(std::this_thread::get_id(), here); }, [&, name] { done += name; });
  }
  ASSERT_TRUE(RunUntil(loop, [&] { return done.size() == 2; }));
  EXPECT_EQ(done, "ab");
}

class ConnectionTest : public testing::Test {
 protected:
  Result<std::unique_ptr<Listener>> Serve(const Url& url, bool reuse_port = false) {
    return Listen(loop_, url, {reuse_port}, [this](std::unique_ptr<Connection> connection) {
      server_ = std::make_unique<Peer>(std::move(connection));
    });
  }

  void ExpectEverythingArrives(const Url& url) {
    const std::string bytes(std::size_t{8} * 1024 * 1024, 'x');
    Peer client(Dial(loop_, url));
    client.connection->Write(bytes);
    client.connection->CloseWhenDrained();
    ASSERT_TRUE(RunUntil(loop_, [&] { return server_ && server_->closed && client.closed; }));
    EXPECT_EQ(server_->received.size(), bytes.size());
    EXPECT_EQ(server_->closed->code, Code::kCancelled);
  }

  Loop loop_;
  std::unique_ptr<Peer> server_;
  const Url any_port_{false, false, "127.0.0.1", 0};
};

TEST_F(ConnectionTest, AllThatWasWrittenArrivesBeforeTheEnd) {
  const auto listener = Serve({false, false, "localhost", 0}).value();
  EXPECT_TRUE(listener->loopback());
  ExpectEverythingArrives(listener->url());
}

TEST_F(ConnectionTest, EitherWildcardTakesIpv4CallersUnderTheirOwnAddress) {
  for (const char* wildcard : {"0.0.0.0", "::"}) {
    server_.reset();
    const auto listener = Serve({false, false, wildcard, 0}).value();
    EXPECT_FALSE(listener->loopback());
    ExpectEverythingArrives({false, false, "127.0.0.1", listener->url().port});
    EXPECT_TRUE(server_->connection->remote_address().starts_with("127.0.0.1:"));
  }
}

TEST_F(ConnectionTest, ARefusedDialIsNotFound) {
  const Url gone = Serve(any_port_).value()->url();
  Peer client(Dial(loop_, gone));
  ASSERT_TRUE(RunUntil(loop_, [&] { return client.closed.has_value(); }));
  EXPECT_EQ(client.closed->code, Code::kNotFound);
}

TEST_F(ConnectionTest, APortInUseIsNamedUnlessBothShareIt) {
  const auto first = Serve(any_port_, true).value();
  EXPECT_TRUE(Serve(first->url(), true).ok());
  EXPECT_EQ(Serve(first->url()).error().message,
            "cannot listen on " + first->url().Address() + ": Address already in use");
}

TEST_F(ConnectionTest, ACallerBetweenTheLastAcceptAndTheCloseReachesTheSuccessor) {
  auto leaving = Serve(any_port_, true).value();
  leaving->AcceptWaiting();
  const sockaddr_in address{AF_INET, htons(leaving->url().port), {htonl(INADDR_LOOPBACK)}, {}};
  const int caller = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  EXPECT_EQ(connect(caller, reinterpret_cast<const sockaddr*>(&address), sizeof address), -1);
  const auto successor = Serve(leaving->url(), true).value();
  leaving.reset();
  EXPECT_TRUE(RunUntil(loop_, [&] { return server_ != nullptr; }));
  close(caller);
}

TEST_F(ConnectionTest, AStaleSocketFileIsReplacedButNotALiveOneOrAnotherFile) {
  const Url url{false, true, ScratchPath(".sock"), 0};
  std::ofstream(url.host) << "data";
  EXPECT_FALSE(Serve(url).ok());
  ASSERT_EQ(unlink(url.host.c_str()), 0);
  ASSERT_EQ(mknod(url.host.c_str(), S_IFSOCK | 0600, 0), 0);
  const auto listener = Serve(url).value();
  ExpectEverythingArrives(url);
  EXPECT_FALSE(Serve(url).ok());
}

TEST_F(ConnectionTest, AcceptingResumesOnceThereAreDescriptorsAgain) {
  const auto listener = Serve(any_port_).value();
  Peer client(Dial(loop_, listener->url()));
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const int next = dup(0);
  close(next);
  // Enough for the dial, and not for the accept.
  const rlimit tight{static_cast<rlim_t>(next) + 1, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &tight);
  client.connection->Write("hello");
  RunUntil(loop_,
           [&, end = Now() + 20ms] { return client.connection->unsent() == 0 && Now() > end; });
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_FALSE(server_);
  EXPECT_TRUE(RunUntil(loop_, [&] { return server_ && server_->Heard("hello"); }));
}

std::vector<std::string> Logged(LogOptions options, const std::function<void(Logger&)>& write) {
  options.outputs = {ScratchPath(".log")};
  write(*OpenLog(options).value());
  std::ifstream file(options.outputs[0]);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  unlink(options.outputs[0].c_str());
  return lines;
}

TEST(LogTest, EachCallIsOneLineOfJson) {
  LogOptions options;
  options.json = true;
  const auto lines = Logged(options, [](Logger& log) {
    log.Debug("hidden");
    log.Warn("a \"b\"\nc {} %v");
  });
  ASSERT_EQ(lines.size(), 1U);
  EXPECT_TRUE(lines[0].ends_with(R"(Z","level":"warn","msg":"a \"b\"\nc {} %v"})")) << lines[0];
}

TEST(LogTest, RepeatsAreCounted) {
  LogOptions options;
  options.bare = true;
  const auto lines = Logged(options, [](Logger& log) {
    for (int i = 0; i < 8; ++i) log.Info("again");
  });
  EXPECT_EQ(lines, (std::vector<std::string>{"again", "again", "again", "again", "again",
                                             "again (3 more times)"}));
}

TEST(LogTest, AStuckOutputBlocksNobody) {
  LogOptions options;
  options.limit_repeats = false;  // Or too little would be written to fill the pipe.
  options.outputs = {ScratchPath(".fifo")};
  ASSERT_EQ(mkfifo(options.outputs[0].c_str(), 0600), 0);
  const int reader = open(options.outputs[0].c_str(), O_RDONLY | O_NONBLOCK);
  const auto log = OpenLog(options).value();
  for (int i = 0; i < 5000; ++i) log->Info(std::to_string(i) + std::string(200, 'x'));
  EXPECT_FALSE(log->Flush(10ms));
  close(reader);
  EXPECT_TRUE(log->Flush(60s));
  unlink(options.outputs[0].c_str());
}
}  // namespace
}  // namespace holdfast
