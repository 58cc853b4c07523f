// The clients for fleet.py, many to a process, all watching the key "config".
//
//   crowd proxies COUNT URL...   each is a real proxy with its own connection, and holds a lease
//   crowd zoned COUNT URL...     the same with no lease, in the zones a, b and so on: one to a URL
//   crowd watchers COUNT URL     each is a gRPC stream, a hundred to a connection
//
// It prints "ready" once all watch, and then, for each write, the monotonic clock in microseconds
// at which the last of them had it. Any error ends it.
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "core/api/etcd/lease.pb.h"
#include "core/api/etcd/watch.pb.h"
#include "core/api/local_call.h"
#include "core/client/endpoint.h"
#include "proxy/run.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;
constexpr std::size_t kStartingAtOnce = 20;
constexpr std::size_t kStreamsPerConnection = 100;
constexpr std::int64_t kLeaseSeconds = 30;
constexpr Duration kRenewalPeriod = 10s;

void Say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

[[noreturn]] void Quit(const std::string& why) {
  Say("error: " + why);
  _exit(1);
}

class Crowd final : private Logger {
 public:
  Crowd(std::string_view kind, std::size_t count, std::vector<Url> urls)
      : proxies_(kind != "watchers"),
        zoned_(kind == "zoned"),
        count_(count),
        urls_(std::move(urls)) {}

  void Run() {
    for (std::size_t i = 0; i < kStartingAtOnce; ++i) StartOne();
    if (proxies_) renewer_.Set(Now());
    loop_.Run();
  }

 private:
  void Write(LogLevel level, std::string_view line) override {
    if (level >= LogLevel::kWarn) fmt::print(stderr, "{}\n", line);
  }

  CallPtr Open(Service& service, Method method, std::string request,
               std::function<void(std::string_view)> message) {
    const auto finish = [](const Status& status) {
      if (!status.ok()) Quit(status.error().ToString());
    };
    auto call = std::make_shared<LocalCall>(InfoFor(method, anonymous_), std::move(request),
                                            LocalCall::Handlers{std::move(message), finish});
    service.Serve(call);
    return call;
  }

  void StartOne() {
    if (started_ == count_) return;
    if (proxies_) {
      ProxyOptions options;
      options.endpoints = urls_;
      options.name = fmt::format("host-{}", started_);
      if (zoned_) options.zone.push_back(static_cast<char>('a' + started_ % urls_.size()));
      services_.push_back(StartProxy(loop_, *this, std::move(options), nullptr));
    } else if (started_ % kStreamsPerConnection == 0) {
      services_.push_back(client::OpenEndpoint(loop_, {.url = urls_.front(), .tls = nullptr}));
    }
    ++started_;
    Service& service = *services_.back();
    if (!proxies_ || zoned_) return Watch(service);
    pb::LeaseGrantRequest grant;
    grant.set_ttl(kLeaseSeconds);
    Open(service, Method::kLeaseGrant, grant.SerializeAsString(),
         [this, &service](std::string_view answer) { RangeSubscription(service, answer); });
  }

  void RangeSubscription(Service& service, std::string_view answer) {
    pb::LeaseGrantResponse granted;
    granted.ParseFromString(std::string(answer));
    pb::LeaseKeepAliveRequest renewal;
    renewal.set_id(granted.id());
    const auto check = [](std::string_view message) {
      pb::LeaseKeepAliveResponse renewed;
      if (!renewed.ParseFromString(std::string(message)) || renewed.ttl() <= 0)
        Quit("a lease ran out");
    };
    leases_.emplace_back(Open(service, Method::kLeaseKeepAlive, "", check),
                         renewal.SerializeAsString());
    Watch(service);
  }

  // Each slot of time renews a hundredth of the leases.
  void Renew() {
    for (; next_slot_ <= Now(); next_slot_ += kRenewalPeriod / 100, ++slot_) {
      for (std::size_t i = slot_ % 100; i < leases_.size(); i += 100) {
        leases_[i].first->Deliver(leases_[i].second);
      }
    }
    renewer_.Set(next_slot_);
  }

  void Watch(Service& service) {
    pb::WatchRequest request;
    request.mutable_create_request()->set_key("config");
    Open(service, Method::kWatch, "", [this](std::string_view message) {
      OnWatchReply(message);
    })->Deliver(request.SerializeAsString());
  }

  void OnWatchReply(std::string_view message) {
    pb::WatchResponse reply;
    if (!reply.ParseFromString(std::string(message)) || reply.canceled()) Quit("a watch ended");
    if (reply.created()) {
      if (++watching_ == count_) Say("ready");
      loop_.Post([this] { StartOne(); });
    }
    for (const mvccpb::Event& event : reply.events()) {
      if (++reached_[event.kv().mod_revision()] == count_) {
        Say(std::to_string(Now().time_since_epoch().count()));
      }
    }
  }

  bool proxies_;
  bool zoned_;
  std::size_t count_;
  std::vector<Url> urls_;
  Loop loop_;
  Timer renewer_{loop_, [this] { Renew(); }};
  std::shared_ptr<const Credentials> anonymous_ = std::make_shared<Credentials>();
  std::vector<std::unique_ptr<Service>> services_;
  std::vector<std::pair<CallPtr, std::string>> leases_;
  std::map<std::int64_t, std::size_t> reached_;  // By revision.
  std::size_t started_ = 0;
  std::size_t watching_ = 0;
  std::size_t slot_ = 0;
  Instant next_slot_ = Now();
};
}  // namespace
}  // namespace holdfast

int main(int argc, char** argv) {
  using namespace holdfast;
  if (argc < 4) Quit("usage: crowd proxies|zoned|watchers COUNT URL...");
  std::vector<Url> urls;
  for (int i = 3; i < argc; ++i) {
    const Result<Url> url = ParseUrl(argv[i]);
    if (!url.ok()) Quit(url.error().ToString());
    urls.push_back(*url);
  }
  Crowd(argv[1], std::stoul(argv[2]), std::move(urls)).Run();
}
