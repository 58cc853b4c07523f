// Both directions of a proxy's feed.
#include "core/api/local_call.h"
#include "core/feed/protocol.h"
#include "proxy/service/proxy.h"
#include "tests/fuzz/target.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fuzz {
namespace {
using enum Method;

// Each part is a message from a proxy. Keys change between them, so that there is something to
// send.
void FuzzUp(std::string_view input) {
  fixture::SharedLog log;
  fixture::Node node(log, 1);
  const bool guarded = TakeByte(input) % 2 == 1;
  const Credentials root = fixture::Certificate("root");
  if (guarded) node.Run(kAuthInit, "");
  const fixture::TextCallPtr feed = node.Start(kFeed, "");
  for (const std::string& message : Split(input)) {
    feed->Deliver(message);
    node.Run(kPut, "key: 'a/1' value: 'a guarded value'", root);
  }
  for (const std::string& message : feed->sent) {
    HOLDFAST_CHECK(Parses(*InfoOf(kFeed).response(), message));
    // It has shown no credentials that are worth anything.
    HOLDFAST_CHECK(!guarded || message.find("a guarded value") == std::string::npos);
  }
  feed->Cancel();
  node.Settle();
}

const Target up("feed_up", FuzzUp, [] {
  const std::string messages = Join({
      Encode(kFeed, R"(hello { protocol: 1 name: 'p' revision: 1 } more: true
                       callers { id: 1 chain { certificate_name: 'root' } chain { token: 't' } })"),
      Encode(kFeed,
             "identify: 1 subscribe { id: 1 range { begin: 'a' } previous: true caller: 1 }"),
      Encode(kFeed, R"(requests { id: 1 caller: 1 method: '/etcdserverpb.KV/Range'
                                  body: '\x0a\x03a/1' }
                       requests { id: 2 caller: 1 method: '/etcdserverpb.KV/Put' body: '\x0a\x01b'
                                  session: 1 sequence: 2 floor: 1 }
                       barrier: 1 ping: true)"),
      Encode(kFeed, "unsubscribe: 1 cancel: 2 forget_callers: 1"),
  });
  return Texts{std::string(1, '\0') + messages, "\1" + messages};
});

// A real proxy on a real member, with a way to slip messages into its feed.
class Tampered {
 public:
  Tampered()
      : proxy_(MakeProxy(Options(), {log_, [this](const Url&) { return Dial(); }, [] {}, 1})) {
    node_.member_status.cluster = ClusterId{1};
    Ask(kWatch, "create_request { key: 'a/' range_end: 'a0' prev_kv: true }");
    Ask(kPut, "key: 'a/1' value: 'one'");
    Settle();
  }
  ~Tampered() {
    for (const CallPtr& call : calls_) call->Cancel();
  }

  // The calls are still waiting when the message arrives.
  void Slip(std::string_view message) {
    Ask(kRange, "key: 'a/1'");
    Ask(kPut, "key: 'a/2' value: 'two'");
    proxy_->Turn(now_);
    if (feed_) feed_->Send(message);
    Settle();
  }

  Texts heard;  // All that the member has sent down the feed.

 private:
  class Upstream : public Service {
   public:
    explicit Upstream(Tampered& owner) : owner_(owner) {}
    void Serve(CallPtr call) override { owner_.Forward(call); }

   private:
    Tampered& owner_;
  };

  static ProxyOptions Options() {
    ProxyOptions options;
    options.endpoints = {{false, false, "member", 1}};
    options.cache_prefixes = {"a/"};
    return options;
  }

  std::unique_ptr<Service> Dial() { return std::make_unique<Upstream>(*this); }

  void Forward(const CallPtr& call) {
    const bool is_feed = call->info().method == kFeed;
    if (is_feed) feed_ = call;
    const auto send = [this, call, is_feed](std::string_view message) {
      if (is_feed) heard.emplace_back(message);
      call->Send(message);
    };
    const auto inner = std::make_shared<LocalCall>(
        call->info(), call->request(),
        LocalCall::Handlers{send, [call](const Status& status) { call->Finish(status); }});
    call->Listen(std::make_shared<ForwardingListener>(inner));
    calls_.push_back(call);
    node_.frontend->Serve(inner);
  }

  void Ask(Method method, const std::string& text) {
    const std::string request = Encode(method, text);
    calls_.push_back(std::make_shared<fixture::TextCall>(
        InfoFor(method, std::make_shared<Credentials>()), method == kWatch ? "" : request));
    const CallPtr call = calls_.back();
    proxy_->Serve(call);
    if (method == kWatch) call->Deliver(request);
  }

  void Settle() {
    for (int turn = 0; turn < 10; ++turn) {
      proxy_->Turn(now_ += 10ms);
      node_.Settle();
    }
  }

  fixture::SharedLog entries_;
  fixture::Node node_{entries_, 1};
  fixture::Lines log_;
  std::vector<CallPtr> calls_;
  CallPtr feed_;
  Instant now_{1h};
  std::unique_ptr<Proxy> proxy_;
};

// A proxy believes its upstream, so it need only survive, and end a feed that makes no sense.
void FuzzDown(std::string_view input) {
  Tampered proxy;
  HOLDFAST_CHECK(!proxy.heard.empty());
  for (const std::string& message : Split(input)) proxy.Slip(message);
}

const Target down("feed_down", FuzzDown, [] {
  Tampered proxy;
  proxy.Slip(proxy.heard.back());
  return proxy.heard;
});
}  // namespace
}  // namespace holdfast::fuzz
