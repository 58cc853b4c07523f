// The gateway's side of the Service contract, over real sockets.
#include "gateway/gateway.h"

#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "core/api/lease_ttl.h"
#include "core/api/wire.h"
#include "gateway/http/memory_charge.h"
#include "gateway/json/transcode.h"
#include "gateway/long_call_queue.h"
#include "tests/unit/core/io/loop_support.h"

namespace holdfast {
namespace {
using namespace std::string_literals;

std::string Post(const std::string& path, const std::string& body,
                 const std::string& headers = "") {
  return "POST " + path + " HTTP/1.1\r\n" + headers +
         "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
}

std::string Frame(char type, char flags, char stream, const std::string& payload) {
  return std::string{0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} +
         payload;
}

std::string GrpcHead(const std::string& path, char stream, bool whole = true) {
  std::string block = "\x83\x86\x01\x01h\x04"s + static_cast<char>(path.size()) + path;
  block += "\x0f\x10\x10"s + "application/grpc";
  return Frame(1, whole ? 4 : 0, stream, block);
}

// The preface, and the head of a gRPC call on stream 1.
std::string OpenGrpc(const std::string& path, bool whole = true) {
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(4, 0, 0, "") + GrpcHead(path, 1, whole);
}

class GatewayTest : public testing::Test, private Service, private Logger {
 protected:
  struct Listener final : CallListener {
    void OnRoom() override { ++rooms; }
    void OnCancel() override { ++cancels; }
    void OnMessage(std::string_view) override { ++messages; }
    int messages = 0;
    int rooms = 0;
    int cancels = 0;
  };

  Peer& Connect(const std::string& bytes) {
    if (!gateway_) {
      options_.listen_urls = {{false, false, "127.0.0.1", 0}};
      gateway_ = Gateway::Start(loop_, *this, *this, options_).value();
    }
    clients_.push_back(std::make_unique<Peer>(Dial(loop_, gateway_->urls()[0])));
    clients_.back()->connection->Write(bytes);
    return *clients_.back();
  }

  bool Until(const std::function<bool()>& condition) { return RunUntil(loop_, condition); }
  Call& NextCall() {
    HOLDFAST_CHECK(Until([&] { return call_ != nullptr; }));
    return *call_;
  }

  // Answers the next call, which must be of this method, with a message in /v1's JSON.
  void Answer(Method method, std::string_view json) {
    ASSERT_EQ(NextCall().info().method, method);
    std::exchange(call_, nullptr)
        ->Reply(*JsonToWire(*InfoOf(method).response(), json, gateway::Dialect::kV1));
  }

  void Serve(CallPtr call) override {
    call->Listen(listener_);
    served_.push_back(call->info().method);
    call_ = std::move(call);
  }
  void Write(LogLevel, std::string_view) override {}

  Loop loop_;
  GatewayOptions options_;
  std::shared_ptr<Listener> listener_ = std::make_shared<Listener>();
  CallPtr call_;
  std::vector<Method> served_;
  std::unique_ptr<Gateway> gateway_;
  std::vector<std::unique_ptr<Peer>> clients_;
};

TEST_F(GatewayTest, ADeadlineReachesTheServiceAndCancelsTheCall) {
  const Peer& client =
      Connect(Post("/v3/kv/put", "{}", "Grpc-Timeout: 5m\r\nGrpc-Metadata-hasleader: true\r\n"));
  ASSERT_TRUE(Until([&] { return client.Heard("context deadline exceeded"); }));
  EXPECT_TRUE(client.Heard("504"));
  EXPECT_NE(call_->info().deadline, kNever);
  EXPECT_TRUE(call_->info().require_leader);
  EXPECT_EQ(listener_->cancels, 1);
}

TEST_F(GatewayTest, AShortCallOvertakesAFloodOfWatches) {
  const std::string watch = "/etcdserverpb.Watch/Watch";
  const std::string empty_message(5, '\0');
  std::string bytes = OpenGrpc(watch) + Frame(0, 0, 1, empty_message);
  for (char stream = 3; stream < 100; stream += 2) {
    bytes += GrpcHead(watch, stream) + Frame(0, 0, stream, empty_message);
  }
  bytes += Frame(3, 0, 99, "\0\0\0\x08"s);  // The last of the fifty is cancelled while it waits.
  Connect(bytes + GrpcHead("/etcdserverpb.KV/Put", 101) + Frame(0, 1, 101, empty_message));

  ASSERT_TRUE(Until([&] { return listener_->messages == 49; }));
  EXPECT_EQ(served_.size(), 50);
  EXPECT_EQ(served_.at(gateway::LongCallQueue::kStartsPerTurn), Method::kPut);
}

TEST_F(GatewayTest, HangingUpCancelsTheCall) {
  Connect(Post("/v3/watch", "{}"));
  Call& call = NextCall();
  clients_.clear();
  ASSERT_TRUE(Until([&] { return listener_->cancels == 1; }));
  EXPECT_FALSE(call.HasRoom());
}

TEST_F(GatewayTest, AStreamLosesItsRoomUntilItsClientReads) {
  Peer& client = Connect(Post("/v3/maintenance/snapshot", "{}"));
  client.connection->PauseReading(true);
  std::string message;
  wire::AppendBytes(message, 3, std::string(std::size_t{32} * 1024 * 1024, 'x'));
  NextCall().Send(message);
  EXPECT_FALSE(call_->HasRoom());
  Until([end = Now() + 20ms] { return Now() > end; });
  EXPECT_EQ(listener_->rooms, 0);
  client.connection->PauseReading(false);
  ASSERT_TRUE(Until([&] { return listener_->rooms == 1; }));
  EXPECT_TRUE(call_->HasRoom());
}

TEST_F(GatewayTest, AnErrorInAStreamHasBothOfEtcdsSpellings) {
  const Peer& client = Connect(Post("/v3/watch", "{}"));
  NextCall().Send("\x18\x01");
  call_->Evict(errors::kNoLeader);
  ASSERT_TRUE(Until([&] { return client.closed.has_value(); }));
  EXPECT_TRUE(client.Heard("\r\n1c\r\n{\"result\":{\"created\":true}}\n\r\n")) << client.received;
  EXPECT_TRUE(client.Heard(
      R"({"error":{"grpc_code":14,"http_code":503,"http_status":"Service Unavailable","code":14,"message":"etcdserver: no leader"}})"));
}

TEST_F(GatewayTest, AnEvictionSaysGoaway) {
  const Peer& client = Connect(OpenGrpc("/etcdserverpb.Watch/Watch"));
  NextCall().Evict(errors::kStopped);
  EXPECT_TRUE(
      Until([&] { return client.Heard(Frame(7, 0, 0, "\0\0\0\1\0\0\0\0"s)) && client.closed; }));
}

constexpr std::string_view kQueuedBehindAnother =
    R"({"succeeded":true,"header":{"revision":7},"responses":[{"response_put":{}},
        {"response_range":{"kvs":[{"key":"job/a","create_revision":7,"lease":10},
                                  {"key":"job/b","create_revision":5,"lease":11}]}}]})";

TEST_F(GatewayTest, ALockWaiterThatReachesTheFrontAsItGivesUpIsToldThatItWon) {
  const Peer& client = Connect(Post("/v1/locks/job?lease=a&wait=0", ""));
  Answer(Method::kTxn, kQueuedBehindAnother);
  Answer(Method::kTxn, R"({"succeeded":false})");  // The other key has gone.
  Answer(Method::kRange, R"({"kvs":[{"key":"job/a","create_revision":7,"lease":10}]})");
  Answer(Method::kTxn, R"({"succeeded":true})");  // Its own, now the oldest, is still there.
  EXPECT_TRUE(Until([&] { return client.Heard(R"("fencing_token":7)"); })) << client.received;
}

TEST_F(GatewayTest, AWaiterWhoseLastRenewalFailsIsNotToldThatItWon) {
  const Peer& client = Connect(Post("/v1/locks/job?ttl=1h", ""));
  Answer(Method::kLeaseGrant, R"({"ID":10,"TTL":3600})");
  Answer(Method::kTxn, kQueuedBehindAnother);
  Answer(Method::kRange, R"({"header":{"revision":7},"kvs":[
      {"key":"job/a","create_revision":7,"lease":10},
      {"key":"job/b","create_revision":5,"lease":11}]})");
  Until([end = Now() + kLeaseGrace] { return Now() > end; });
  Answer(Method::kWatch, R"({"events":[{"type":"DELETE","kv":{"key":"job/b","mod_revision":8}}]})");
  Answer(Method::kTxn, R"({"succeeded":true})");
  ASSERT_EQ(NextCall().info().method, Method::kLeaseKeepAlive);
  std::exchange(call_, nullptr)->Finish(errors::kTimedOut);
  ASSERT_EQ(NextCall().info().method, Method::kLeaseRevoke);
  EXPECT_TRUE(Until([&] { return client.Heard("HTTP/1.1 503"); })) << client.received;
}

TEST_F(GatewayTest, AMemberThatIsCatchingUpIsUnavailableInEveryApi) {
  options_.enable_v2 = true;
  const auto status_of = [&](const std::string& request, const Error& refusal) {
    const Peer& client = Connect(request);
    NextCall();
    std::exchange(call_, nullptr)->Finish(refusal);
    EXPECT_TRUE(Until([&] { return client.Heard("\r\n\r\n"); }));
    return client.received.substr(9, 3);
  };
  const Error catching_up = errors::kUnhealthy.Because("this member is catching up");
  for (const std::string line :
       {"GET /v1/kv/a", "GET /v1/kv/a?prefix&stale", "DELETE /v1/kv/a", "GET /v1/watch/a",
        "GET /v1/watch/a?initial", "GET /v1/leases/a", "POST /v1/leases/a/renew", "GET /v1/locks/a",
        "POST /v1/locks/a", "GET /v2/keys/a", "GET /v2/keys/a?wait=true", "DELETE /v2/keys/a",
        "GET /v2/members", "GET /v2/machines", "GET /health"}) {
    EXPECT_EQ(status_of(line + " HTTP/1.1\r\n\r\n", catching_up), "503") << line;
    EXPECT_EQ(status_of(line + " HTTP/1.1\r\n\r\n", errors::kNotForLearner), "503") << line;
  }
  for (const std::string path : {"kv/range", "watch", "maintenance/snapshot", "election/leader"}) {
    EXPECT_EQ(status_of(Post("/v3/" + path, "{}"), catching_up), "503") << path;
  }
  EXPECT_EQ(status_of("GET /v2/keys/a HTTP/1.1\r\n\r\n", errors::kNoLeader), "500");
}

TEST_F(GatewayTest, ARenewalStatesTheTtlThatTheServiceAnswered) {
  const Peer& client = Connect(Post("/v1/leases/a/renew", ""));
  Answer(Method::kLeaseKeepAlive, R"({"ID":10,"TTL":3})");
  EXPECT_TRUE(Until([&] { return client.Heard(R"({"lease":"a","ttl":3})"); })) << client.received;
}

TEST_F(GatewayTest, ALateV2WriteStatesTheTtlThatRemains) {
  options_.enable_v2 = true;
  const Peer& client = Connect("PUT /v2/keys/a?value=v&ttl=2 HTTP/1.1\r\n\r\n");
  Answer(Method::kTxn, R"({"responses":[{"response_range":{}},{"response_range":{}}]})");
  Answer(Method::kLeaseGrant, R"({"ID":10,"TTL":2})");
  Until([end = Now() + kLeaseGrace + 2ms] { return Now() > end; });
  Answer(Method::kTxn, R"({"succeeded":true})");
  ASSERT_TRUE(Until([&] { return client.Heard("createdIndex"); }));
  EXPECT_TRUE(client.Heard(R"("ttl":1,)")) << client.received;
}

TEST_F(GatewayTest, ProgressNeverLeadsAWatchBackBeforeItsStart) {
  const Peer& client = Connect("GET /v1/watch/a?from=100 HTTP/1.1\r\n\r\n");
  NextCall();
  std::exchange(call_, nullptr)->Finish(errors::kFutureRevision);
  const std::string header = "\x0a\x02\x18\x05";  // At revision 5.
  NextCall().Send(header + "\x18\x01");
  call_->Send(header);
  ASSERT_TRUE(Until([&] { return client.Heard("progress"); }));
  EXPECT_TRUE(client.Heard(R"({"type":"progress","revision":99})")) << client.received;
}

std::string OpenWebSocket(const std::string& key = "dGhlIHNhbXBsZSBub25jZQ==") {
  return "GET /v3/watch HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
         "Sec-WebSocket-Key: " +
         key + "\r\n\r\n";
}

// A client's frame, whose mask is all zeros.
std::string Masked(char first_byte, const std::string& payload) {
  const auto size = payload.size();
  const std::string length =
      size < 126 ? std::string{static_cast<char>(0x80 | size)}
                 : std::string{'\xfe', static_cast<char>(size >> 8), static_cast<char>(size)};
  return first_byte + length + "\0\0\0\0"s + payload;
}

TEST_F(GatewayTest, AWebSocketCarriesMessagesThatAreCutAnywhere) {
  const std::string frames = Masked('\x01', "{\"pad\":\"" + std::string(5000, 'x')) +
                             Masked('\x89', "hi") + Masked('\x80', "\"}") + Masked('\x81', "{}");
  int expected = 0;
  for (const std::size_t piece : {1, 3, 1000, 100'000}) {
    const Peer& client = Connect(OpenWebSocket());
    NextCall();
    for (std::size_t start = 0; start < frames.size(); start += piece) {
      client.connection->Write(frames.substr(start, piece));
      loop_.Post([&] { loop_.Stop(); });
      loop_.Run();
    }
    expected += 2;
    ASSERT_TRUE(Until([&] { return listener_->messages == expected; }));
    call_->Send("\x18\x01");
    std::exchange(call_, nullptr)->Finish({});
    ASSERT_TRUE(Until([&] { return client.closed.has_value(); }));
    EXPECT_TRUE(client.received.starts_with("HTTP/1.1 101")) << client.received;
    EXPECT_TRUE(client.Heard("sec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"));
    EXPECT_TRUE(
        client.received.ends_with("\r\n\r\n\x8a\x02hi\x81\x1b{\"result\":{\"created\":true}}"
                                  "\x88\x02\x03\xe8"))
        << client.received;
  }
}

TEST_F(GatewayTest, AWebSocketThatClosesOrBreaksTheRulesCancelsItsCall) {
  int cancels = 0;
  for (const auto& [frame, close_code] : std::initializer_list<std::pair<std::string, std::string>>{
           {Masked('\x88', ""), "\x03\xe8"},
           {"\x81\x02{}", "\x03\xea"},  // Not masked.
           {Masked('\x80', "{}"), "\x03\xea"},
           {Masked('\x81', "\xff"), "\x03\xef"}}) {
    const Peer& client = Connect(OpenWebSocket() + frame);
    ASSERT_TRUE(Until([&] { return client.closed.has_value(); }));
    EXPECT_TRUE(client.received.ends_with("\x88\x02" + close_code)) << client.received;
    EXPECT_EQ(listener_->cancels, ++cancels);
  }
}

TEST_F(GatewayTest, ABadMessageOnAWebSocketGetsAnErrorAndThenAClose) {
  const Peer& client = Connect(OpenWebSocket() + Masked('\x81', "{x}") + Masked('\x81', "{}"));
  ASSERT_TRUE(Until([&] { return client.closed.has_value(); }));
  EXPECT_TRUE(client.Heard("not valid JSON"));
  EXPECT_TRUE(client.received.ends_with("\x88\x02\x03\xe8")) << client.received;
  EXPECT_EQ(listener_->messages, 0);
  const Peer& long_key = Connect(OpenWebSocket(std::string(100, 'k')));
  ASSERT_TRUE(Until([&] { return long_key.Heard("Sec-WebSocket-Key"); }));
  EXPECT_TRUE(long_key.received.starts_with("HTTP/1.1 400")) << long_key.received;
}

TEST_F(GatewayTest, SlowAndIdleClientsAreDropped) {
  options_.header_timeout = options_.body_timeout = options_.idle_timeout = 200ms;
  for (const std::string& bytes :
       {""s, "GET /version HTTP/1.1\r\nHo"s, "GET /version HTTP/1.1\r\n\r\n"s,
        "PUT /v1/kv/k HTTP/1.1\r\nContent-Length: 9\r\n\r\nx"s,
        OpenGrpc("/etcdserverpb.KV/Put", false), OpenGrpc("/etcdserverpb.KV/Put")}) {
    Connect(bytes);
  }
  for (const auto& client : clients_)
    EXPECT_TRUE(Until([&] { return client->closed.has_value(); }));
  EXPECT_EQ(call_, nullptr);
}

TEST_F(GatewayTest, AStreamMayBeQuietBetweenRequestsButNotInsideOne) {
  options_.body_timeout = 100ms;
  const std::string head = "POST /v3/watch HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  const Peer& quiet = Connect(head + "3\r\n{}\n\r\n");
  NextCall();
  const Peer& json = Connect(head + "1\r\n{\r\n");
  const Peer& grpc =
      Connect(OpenGrpc("/etcdserverpb.Watch/Watch") + Frame(0, 0, 1, "\0\0\0\0\2x"s));
  ASSERT_TRUE(Until([&] { return listener_->cancels == 2 && json.Heard("took too long"); }));
  EXPECT_EQ(quiet.received, "");
  EXPECT_FALSE(grpc.closed);
}

TEST_F(GatewayTest, WholeRequestsCountAgainstTheCapUntilTheyAreAnswered) {
  options_.max_buffered_bytes = 14'000;
  const std::string put = Post("/v3/kv/put", R"({"value":")" + std::string(10'000, 'A') + "\"}");
  Connect(put);
  NextCall();
  const Peer& refused = Connect(put);
  ASSERT_TRUE(Until([&] { return refused.Heard("too many requests"); }));
  std::exchange(call_, nullptr)->Reply("");
  Connect(put);
  EXPECT_EQ(NextCall().info().method, Method::kPut);
}

TEST_F(GatewayTest, AV1RequestCountsAgainstTheCapWhileItWaits) {
  options_.max_buffered_bytes = 14'000;
  const std::string put =
      "PUT /v1/kv/a HTTP/1.1\r\nContent-Length: 10000\r\n\r\n" + std::string(10'000, 'v');
  Connect(put);
  NextCall();
  const Peer& refused = Connect(put);
  EXPECT_TRUE(Until([&] { return refused.Heard("too many requests"); }));
}

TEST_F(GatewayTest, UnreadAnswersAreCappedOverAllConnectionsAndTheirHoldersAreClosed) {
  options_.max_unsent_bytes = 8 << 20;
  options_.header_timeout = 2s;
  const auto ask = [&](std::size_t size, bool reads) -> const Peer& {
    Peer& client = Connect(Post("/v3/kv/range", "{}"));
    client.connection->PauseReading(!reads);
    std::string pair;
    std::string answer;
    wire::AppendBytes(pair, 5, std::string(size, 'x'));
    wire::AppendBytes(answer, 2, pair);
    NextCall();
    std::exchange(call_, nullptr)->Reply(answer);
    return client;
  };
  ask(24 << 20, /*reads=*/false);
  const Peer& large = ask(2 << 20, true);
  const Peer& small = ask(100'000, true);
  ASSERT_TRUE(Until([&] { return large.Heard("too many requests") && small.Heard("200 OK"); }));
  ASSERT_TRUE(Until([] {
    return gateway::MemoryCharge::Total(gateway::MemoryCharge::Pool::kUnreadAnswers) == 0;
  }));
  const Peer& later = ask(2 << 20, true);
  EXPECT_TRUE(Until([&] { return later.Heard("200 OK"); }));
}

TEST_F(GatewayTest, DrainingWaitsForACallInFlight) {
  options_.drain_timeout = 1h;
  const Peer& client = Connect(Post("/v3/kv/put", "{}"));
  NextCall();
  bool drained = false;
  gateway_->Drain([&] { drained = true; });
  const Peer& late = Connect("");
  ASSERT_TRUE(Until([&] { return late.closed.has_value(); }));
  EXPECT_FALSE(drained);
  call_->Reply("");
  ASSERT_TRUE(Until([&] { return drained && client.closed; }));
  EXPECT_TRUE(client.Heard("200 OK"));
}
}  // namespace
}  // namespace holdfast
