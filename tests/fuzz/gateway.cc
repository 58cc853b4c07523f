// A whole gateway in front of a real store, spoken to through a Unix socket in the run's folder.
#include "gateway/gateway.h"

#include <algorithm>

#include "gateway/grpc/framing.h"
#include "gateway/json/transcode.h"
#include "tests/fuzz/target.h"
#include "tests/unit/core/io/loop_support.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fuzz {
namespace {
using namespace std::string_literals;

class Site {
 public:
  Site() {
    GatewayOptions options;
    options.listen_urls = {{false, true, ScratchPath("gateway"), 0}};
    options.enable_v2 = true;
    gateway_ = Gateway::Start(loop_, *node_.frontend, node_.log, options).value();
  }
  ~Site() {
    clients_.clear();
    Settle();
    gateway_.reset();
    node_.Settle();
  }

  Peer& Connect() {
    return *clients_.emplace_back(std::make_unique<Peer>(Dial(loop_, gateway_->urls()[0])));
  }

  // Takes turns until the store has been idle for a few.
  void Settle() {
    constexpr int kIdleTurns = 12;
    constexpr int kMostTurns = 200;
    for (int turn = 0, idle = 0; idle < kIdleTurns && turn < kMostTurns; ++turn, ++idle) {
      loop_.Post([this] { loop_.Stop(); });
      loop_.Run();
      const LogIndex before = node_.member_status.applied;
      node_.Settle();
      if (node_.member_status.applied != before) idle = 0;
    }
  }

 private:
  Loop loop_;
  fixture::SharedLog log_;
  fixture::Node node_{log_, 1};
  std::unique_ptr<Gateway> gateway_;
  std::vector<std::unique_ptr<Peer>> clients_;
};

// Checks the first HTTP/1 response, if its head has arrived: nothing that a client sent may break
// out of a header, and a body that is called JSON is JSON.
void CheckResponse(std::string_view response) {
  const std::size_t end = response.find("\r\n\r\n");
  if (end == std::string_view::npos) return;
  HOLDFAST_CHECK(response.starts_with("HTTP/1.1 "));
  const std::string_view head = response.substr(0, end + 2);
  for (std::string_view rest = head; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find("\r\n"));
    HOLDFAST_CHECK(std::ranges::all_of(line, [](char c) { return c >= ' ' && c <= '~'; }));
    rest.remove_prefix(line.size() + 2);
  }
  const std::string_view length = "content-length: ";
  const std::size_t place = head.find(length);
  if (place == std::string_view::npos || head.find("json\r\n") == std::string_view::npos) return;
  const std::size_t size = std::stoul(std::string(head.substr(place + length.size())));
  const std::string_view body = response.substr(end + 4, size);
  const bool to_head_request = body.empty() || body.starts_with("H");
  HOLDFAST_CHECK(body.size() < size || to_head_request || IsJson(body));
}

// Each part is one write on the same connection.
void Converse(std::string_view opening, std::string_view input) {
  Site site;
  const Peer& client = site.Connect();
  client.connection->Write(opening);
  for (const std::string& part : Split(input)) {
    client.connection->Write(part);
    site.Settle();
  }
  if (opening.empty() && !input.starts_with("P") && !input.starts_with("\n")) {
    CheckResponse(client.received);
  }
  const Peer& next = site.Connect();
  next.connection->Write("GET /version HTTP/1.0\r\n\r\n");
  for (int round = 0; round < 100 && !next.closed; ++round) site.Settle();
  HOLDFAST_CHECK(next.Heard("200 OK"));
}

const Target http1(
    "http1", [](std::string_view input) { Converse("", input); },
    [] {
      const std::string upgrade =
          " HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: k\r\n"
          "Sec-WebSocket-Protocol: Bearer, t\r\n\r\n";
      const std::string chunked = " HTTP/1.1\r\nTransfer-Encoding: chunked\r\n";
      return Texts{
          Join({"PUT /v1/kv/a" + chunked + "Expect: 100-continue\r\n\r\n", "2;x=1\r\nab\r\n",
                "0\r\nAccept: text/plain\r\n\r\nHEAD http://localhost/v1/kv/a HTTP/1.0\r\n\r\n"}),
          Join({"POST /v3/watch" + chunked + "\r\n",
                "21\r\n{\"create_request\":{\"key\":\"YQ==\"}}\r\n"}),
          Join({"GET /v3/watch" + upgrade, "\x01\x81\0\0\0\0{\x89\x80\0\0\0\0\x80\x81\0\0\0\0}"s,
                "\x88\x80\0\0\0\0"s}),
          Join({"GET /v1/watch/a?initial" + upgrade, "\x82\xfe\0\1\1\2\3\4x"s}),
          "OPTIONS /v1/txn HTTP/1.1\r\nOrigin: http://a\r\nContent-Length: 1\r\n\r\nx"};
    });

std::string Frame(char type, char flags, char stream, const std::string& payload) {
  const auto high = static_cast<char>(payload.size() >> 8);
  return std::string{0, high, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} +
         payload;
}

// POST, http, a host, the path, and gRPC's type.
std::string GrpcCall(char stream, std::string_view path, const std::string& message) {
  const std::string head = "\x83\x86\x01\x09localhost\x04"s + static_cast<char>(path.size()) +
                           std::string(path) + "\x0f\x10\x10" + "application/grpc" +
                           "\0\x0cgrpc-timeout\x02"s + "9S";
  const FramePrefix prefix = PrefixFor(message.size());
  return Frame(1, 4, stream, head) +
         Frame(0, 1, stream, std::string(prefix.data(), prefix.size()) + message);
}

const Target http2(
    "http2",
    [](std::string_view input) {
      Converse("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(4, 0, 0, ""), input);
    },
    [] {
      const std::string reset = Frame(3, 0, 1, "\0\0\0\x08"s);
      const std::string no_window = Frame(4, 0, 0, "\0\4\0\0\0\1"s);
      Texts seeds{GrpcCall(1, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                           "\x22\x0f"s + "etcdserverpb.KV"),
                  Join({no_window + GrpcCall(1, "/grpc.health.v1.Health/Watch", ""),
                        Frame(8, 0, 1, "\0\0\1\0"s) + Frame(6, 0, 0, "12345678"), reset}),
                  Join({GrpcCall(1, "/v3lockpb.Lock/Lock", "\x0a\x01k"),
                        GrpcCall(3, "/v3electionpb.Election/Campaign", "\x0a\x01k"), reset})};
      for (const auto& [method, wire] : Samples()) {
        seeds.push_back(GrpcCall(1, InfoOf(method).path, wire));
      }
      return seeds;
    });

// Each part is a request on a connection of its own: a method and a target, any headers, an empty
// line and the body. The rest of HTTP is filled in, so that mutations reach the routes.
void FuzzRoutes(std::string_view input) {
  Site site;
  for (const std::string& part : Split(input)) {
    const std::size_t head_end = std::min(part.find("\n\n"), part.size());
    const std::string body = part.substr(std::min(head_end + 2, part.size()));
    std::string head = part.substr(0, head_end) + "\n";
    head.insert(head.find('\n'), " HTTP/1.1\nContent-Length: " + std::to_string(body.size()));
    const Peer& client = site.Connect();
    for (const char c : head + "\n") client.connection->Write(c == '\n' ? "\r\n" : std::string{c});
    client.connection->Write(body);
    site.Settle();
    if (!part.starts_with("PRI")) CheckResponse(client.received);
  }
}

const Target routes("routes", FuzzRoutes, [] {
  const std::string put = "PUT /v1/kv/a/1?ttl=10s\nIf-None-Match: *\n\none";
  const std::string lease = "POST /v3/lease/grant\n\n{\"ID\":7,\"TTL\":9}";
  Texts seeds{
      Join({put, "GET /v1/kv/a/?prefix&limit=1&keys&revision=2&stale", "GET /v1/kv/a/?cursor=AmEv",
            "GET /v1/kv/a%2F1?raw\nIf-Match: \"2\"", "DELETE /v1/kv/?prefix&all"}),
      Join({"GET /v1/watch/a?prefix&prev&from=1&progress=1s\nAccept: text/event-stream", put,
            "GET /v1/watch/a/1?once&wait=1s&initial\nLast-Event-ID: 1"}),
      Join({put, R"(POST /v1/txn

{"if":[{"key":"a/1","value":"one"}],"then":[{"put":{"key":"b","value":"2"}}],"else":[{"get":{"key":"a","prefix":true}}]})"}),
      Join({lease, "POST /v1/leases?ttl=1m", "GET /v1/leases", "POST /v1/leases/7/renew",
            "GET /v1/leases/7", "DELETE /v1/leases/7"}),
      Join({lease, "POST /v1/locks/l?lease=7\n\nnote", "POST /v1/locks/l?wait=0", "GET /v1/locks/l",
            "DELETE /v1/locks/l?lease=7"}),
      Join({"PUT /v1/tenants/t?ttl=1h\n\n{\"prefix\":\"t/\"}", "PATCH /v1/tenants/t\n\n{}",
            "POST /v1/tenants/t/tokens?rotate=1s", "DELETE /v1/tenants/t?purge"}),
      Join({"GET /v1/status\nAuthorization: Basic dTpw", "GET /health?exclude=NOSPACE",
            "GET /readyz?verbose", "GET /v1/events", "GET /ui/"}),
      Join({"PUT /v2/keys/d?dir=true&ttl=5", "GET /v2/keys/d?wait=true&recursive=true&waitIndex=2",
            "POST /v2/keys/d\nContent-Type: application/x-www-form-urlencoded\n\nvalue=a+b&ttl=9",
            "PUT /v2/keys/d/k?value=1&prevExist=false", "PUT /v2/keys/d/k?refresh=true&ttl=3",
            "PUT /v2/keys/d/k?value=2&prevValue=1&prevIndex=4", "GET /v2/members",
            "GET /v2/keys/?recursive=true&sorted=true&quorum=true", "GET /v2/stats/self",
            "DELETE /v2/keys/d/../d?recursive=true"})};
  for (const auto& [method, wire] : Samples()) {
    const MethodInfo& info = InfoOf(method);
    if (info.json_route.empty()) continue;
    gateway::WireToJson(*info.request(), wire, gateway::Dialect::kEtcd,
                        seeds.emplace_back("POST /v3" + std::string(info.json_route) + "\n\n"));
  }
  return seeds;
});
}  // namespace
}  // namespace holdfast::fuzz
