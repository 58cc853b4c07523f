#include "core/client/endpoint.h"

#include <absl/strings/str_join.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <optional>

#include "core/api/errors.h"
#include "core/client/client.h"
#include "core/io/connection.h"
#include "gateway/gateway.h"

namespace holdfast::client {
namespace {
struct Recorder final : Call {
  using Call::Call;
  void DoSend(std::string_view message) override { messages.emplace_back(message); }
  void DoFinish(const Status& status) override { ending = status; }
  void DoAnnounce(std::size_t size) override { announced = size; }
  [[nodiscard]] bool HasRoom() const override { return room; }

  std::size_t announced = 0;
  std::vector<std::string> messages;
  std::optional<Status> ending;
  bool room = true;
};

// A real gateway, whose calls the test answers by hand.
struct Server final : Service, Logger {
  Server(Loop& loop, const Url& where) {
    GatewayOptions options;
    options.listen_urls = {where};
    gateway = Gateway::Start(loop, *this, *this, options).value();
    url = gateway->urls()[0];
  }
  void Serve(CallPtr call) override {
    calls.push_back(call);
    if (answer) answer(*call);
  }
  void Write(LogLevel /*level*/, std::string_view /*line*/) override {}

  std::vector<CallPtr> calls;
  std::function<void(Call&)> answer;
  std::unique_ptr<Gateway> gateway;
  Url url;
};

class EndpointTest : public testing::Test {
 protected:
  std::shared_ptr<Recorder> Begin(Method method, std::string request = "", CallInfo info = {}) {
    info.method = method;
    if (!info.credentials) info.credentials = std::make_shared<Credentials>();
    const auto call = std::make_shared<Recorder>(info, std::move(request));
    endpoint_->Serve(call);
    return call;
  }
  void RunUntil(const std::function<bool()>& condition) {
    const Instant limit = Now() + 60s;
    Timer tick(loop_, [this] { loop_.Stop(); });
    while (!condition()) {
      HOLDFAST_CHECK(Now() < limit);
      tick.Set(Now() + 1ms);
      loop_.Run();
    }
  }
  Call& Arrival(std::size_t index = 0) {
    RunUntil([&] { return server_.calls.size() > index; });
    return *server_.calls[index];
  }
  Status Ending(const std::shared_ptr<Recorder>& call) {
    RunUntil([&] { return call->done(); });
    return call->ending.value();
  }
  Client ClientOf(std::vector<Url> urls) {
    ClientOptions options;
    options.endpoints = std::move(urls);
    options.dial_timeout = options.timeout = 60s;
    return {loop_, options};
  }

  const Url any_port_{false, false, "127.0.0.1", 0};
  Loop loop_;
  Server server_{loop_, any_port_};
  std::unique_ptr<Service> endpoint_ = OpenEndpoint(loop_, {server_.url, nullptr, 60s});
};

TEST_F(EndpointTest, ACallCarriesItsCallerAndAnAnswerOfAnySize) {
  CallInfo info;
  info.credentials = std::make_shared<Credentials>(Credentials{.user = "u", .password = "p:\n"});
  info.require_leader = true;
  info.deadline = Now() + 1h;
  const auto call = Begin(Method::kRange, "request", info);
  Call& arrived = Arrival();
  EXPECT_EQ(arrived.request(), "request");
  EXPECT_EQ(arrived.info().credentials->password, "p:\n");
  EXPECT_TRUE(arrived.info().require_leader);
  EXPECT_LT(arrived.info().deadline, Now() + 2h);
  arrived.set_staleness(3s);
  arrived.Reply(std::string(5 << 20, 'x'));
  EXPECT_TRUE(Ending(call).ok());
  EXPECT_EQ(call->messages.at(0).size(), 5 << 20);
  EXPECT_EQ(call->staleness(), 3s);
}

TEST_F(EndpointTest, AnErrorKeepsItsCodeWordsAndDetail) {
  CallInfo info;
  info.credentials = std::make_shared<Credentials>(Credentials{.token = "not\nascii\xff"});
  const auto call = Begin(Method::kPut, "", info);
  Arrival().Finish(errors::kInvalidToken.Because("100% é"));
  EXPECT_EQ(Ending(call).error(), errors::kInvalidToken);
  EXPECT_EQ(Ending(call).error().detail, "100% é");
}

TEST_F(EndpointTest, AReaderWithNoRoomHoldsTheServerBackAndThenGetsEverythingInOrder) {
  const auto call = Begin(Method::kSnapshot);
  call->room = false;
  Call& arrived = Arrival();
  std::size_t sent = 0;
  // With no bound, the server would always find room again.
  for (int idle = 0; idle < 200; ++idle) {
    for (; arrived.HasRoom(); idle = 0)
      arrived.Send(std::to_string(sent++) + std::string(65536, ' '));
    ASSERT_LT(sent, 2000);
    RunUntil([turns = 0]() mutable { return ++turns > 1; });
  }
  arrived.Finish({});
  EXPECT_TRUE(call->messages.empty());
  call->room = true;
  call->NotifyRoom();
  EXPECT_TRUE(Ending(call).ok());
  ASSERT_EQ(call->messages.size(), sent);
  for (std::size_t i = 0; i < sent; ++i) EXPECT_EQ(std::stoul(call->messages[i]), i);
}

TEST_F(EndpointTest, ALargeAnswerComesInPartsAtTheCallersPaceAndHoldsUpNoOtherCall) {
  CallInfo info;
  info.takes_parts = true;
  const auto call = Begin(Method::kRange, "", info);
  call->room = false;
  Call& arrived = Arrival();
  std::string answer;
  for (int i = 0; answer.size() < (24 << 20); ++i)
    answer += std::to_string(i) + std::string(999, ' ');
  arrived.Announce(answer.size());
  arrived.Send(std::string_view(answer).substr(0, answer.size() - 1));
  RunUntil([&] { return call->announced > 0; });
  server_.answer = [](Call& other) { other.Reply(std::string(8 << 20, 'x')); };
  EXPECT_TRUE(Ending(Begin(Method::kRange)).ok());
  EXPECT_FALSE(arrived.HasRoom());
  EXPECT_LE(call->messages.size(), 1);

  arrived.Reply(" ");
  call->room = true;
  call->NotifyRoom();
  EXPECT_TRUE(Ending(call).ok());
  EXPECT_EQ(call->announced, answer.size());
  EXPECT_TRUE(absl::StrJoin(call->messages, "") == answer);
  for (const std::string& part : call->messages) EXPECT_LE(part.size(), 256 << 10);
}

TEST_F(EndpointTest, AnAnswerThatEndsShortOfItsSizeFails) {
  server_.answer = [](Call& call) {
    call.Announce(2 << 20);
    call.Reply(std::string(1 << 20, 'x'));
  };
  for (const bool takes_parts : {false, true}) {
    CallInfo info;
    info.takes_parts = takes_parts;
    const auto call = Begin(Method::kRange, "", info);
    EXPECT_EQ(Ending(call).error().code, Code::kInternal);
    EXPECT_EQ(call->messages.empty(), !takes_parts);
  }
}

TEST_F(EndpointTest, AServerThatDoesNotSpeakGrpcIsSentNoRequest) {
  struct WebServer final : Connection::Handler {
    void OnData(std::string_view bytes) override {
      heard += bytes;
      connection->Write("HTTP/1.1 400 Bad Request\r\n\r\n");
    }
    void OnClosed(const Error& /*why*/) override { closed = true; }
    std::unique_ptr<Connection> connection;
    std::string heard;
    bool closed = false;
  } web;
  const auto listener = Listen(loop_, any_port_, {}, [&](std::unique_ptr<Connection> accepted) {
    web.connection = std::move(accepted);
    web.connection->Start(web, nullptr);
  });
  endpoint_ = OpenEndpoint(loop_, {listener.value()->url(), nullptr, 60s});
  const Error error = Ending(Begin(Method::kPut, "a secret")).error();
  EXPECT_EQ(error, errors::kNotSent);
  EXPECT_TRUE(error.detail.ends_with("is this a client port?")) << error.detail;
  RunUntil([&] { return web.closed; });
  EXPECT_EQ(web.heard.find("a secret"), std::string::npos);
}

TEST_F(EndpointTest, AStreamSendsWhatWasWrittenBeforeItConnected) {
  struct Echo final : CallListener {
    explicit Echo(Call& served) : call(served) {}
    void OnMessage(std::string_view message) override { call.Send(message); }
    void OnHalfClose() override { call.Finish({}); }
    Call& call;
  };
  server_.answer = [](Call& call) { call.Listen(std::make_shared<Echo>(call)); };
  const auto call = Begin(Method::kLeaseKeepAlive);
  for (const char* message : {"a", "", "bc"}) call->Deliver(message);
  call->HalfClose();
  EXPECT_TRUE(Ending(call).ok());
  EXPECT_EQ(call->messages, (std::vector<std::string>{"a", "", "bc"}));
}

TEST_F(EndpointTest, AStreamThatOutrunsItsServerIsEnded) {
  endpoint_ = OpenEndpoint(loop_, {.url = server_.url, .tls = {}, .max_unsent_bytes = 10});
  const auto call = Begin(Method::kWatch);
  call->Deliver("0123456789");
  EXPECT_FALSE(call->done());
  call->Deliver("x");
  EXPECT_TRUE(Ending(call).error() == errors::kTooManyRequests);
}

TEST_F(EndpointTest, CancellingAndDeadlinesReachTheServer) {
  const auto call = Begin(Method::kWatch);
  Call& arrived = Arrival();
  call->Cancel();
  RunUntil([&] { return arrived.done(); });
  EXPECT_FALSE(call->ending);
  CallInfo info;
  info.deadline = Now() + 20ms;
  EXPECT_EQ(Ending(Begin(Method::kRange, "", info)).error().code, Code::kDeadlineExceeded);
}

TEST_F(EndpointTest, AFailureSaysWhetherTheCallCanHaveLeft) {
  const auto sent = Begin(Method::kPut);
  Arrival();
  server_.gateway.reset();
  EXPECT_EQ(Ending(sent).error(), errors::kConnectionLost);
  const Error error = Ending(Begin(Method::kPut)).error();
  EXPECT_EQ(error, errors::kNotSent);
  EXPECT_EQ(error.detail, server_.url.ToString() + ": connection refused");

  Server successor(loop_, server_.url);
  successor.answer = [](Call& call) { call.Reply(""); };
  EXPECT_TRUE(Ending(Begin(Method::kPut)).ok());
}

TEST_F(EndpointTest, DestroyingItEndsItsCalls) {
  const auto call = Begin(Method::kPut);
  Call& arrived = Arrival();
  endpoint_.reset();
  EXPECT_EQ(call->ending.value().error(), errors::kConnectionLost);
  RunUntil([&] { return arrived.done(); });
}

TEST_F(EndpointTest, DestroyingItBeforeTheServerHasGreetedLeavesNoConnection) {
  struct SlowServer final : Connection::Handler {
    void OnData(std::string_view /*bytes*/) override { greeted = true; }
    void OnClosed(const Error& /*why*/) override { closed = true; }
    std::unique_ptr<Connection> connection;
    bool greeted = false;
    bool closed = false;
  } slow;
  const auto listener = Listen(loop_, any_port_, {}, [&](std::unique_ptr<Connection> accepted) {
    slow.connection = std::move(accepted);
    slow.connection->Start(slow, nullptr);
  });
  endpoint_ = OpenEndpoint(loop_, {listener.value()->url(), nullptr, 60s});
  Begin(Method::kPut);
  RunUntil([&] { return slow.greeted; });
  endpoint_.reset();
  RunUntil([&] { return slow.closed; });
}

TEST_F(EndpointTest, AClientMovesOnWithAReadButNeverRepeatsAWrite) {
  const std::string path = testing::TempDir() + "holdfast-" + std::to_string(getpid());
  Server second(loop_, {false, true, path + ".sock", 0});
  const Url absent{false, true, path + ".absent", 0};
  server_.answer = [](Call& call) { call.Finish(errors::kTimedOut); };
  second.answer = [](Call& call) { call.Reply("answer"); };
  EXPECT_EQ(*ClientOf({absent, server_.url, second.url}).Ask(Method::kRange, ""), "answer");
  EXPECT_EQ(*ClientOf({absent, second.url}).Ask(Method::kPut, ""), "answer");
  const Error error = ClientOf({server_.url, second.url}).Ask(Method::kPut, "").error();
  EXPECT_TRUE(error.detail.ends_with("the change may or may not be made")) << error.detail;
  EXPECT_EQ(second.calls.size(), 2);
}
}  // namespace
}  // namespace holdfast::client
