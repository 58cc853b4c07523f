#include "tests/sim/proxy/fleet.h"

#include <fmt/core.h>

namespace holdfast::sim {
void ProxyHost::Start() {
  if (up()) return;
  ++life_;
  upstream_.clear();
  Logger& log = *this;
  proxy_ = MakeProxy(options,
                     ProxyEnv{log,
                              [this](const Url& url) { return fleet_.Dial(*this, url); },
                              [this] { Wake(); },
                              scheduler_.random.Next(),
                              nullptr,
                              {},
                              [this] { return BootTime(scheduler_.now().time_since_epoch()); }});
  Wake();
}

void ProxyHost::Kill() {
  if (!up()) return;
  Info("down");
  for (const std::weak_ptr<Call>& weak : std::exchange(calls_, {})) {
    if (const CallPtr call = weak.lock())
      call->Finish(Error(Code::kUnavailable, "connection lost"));
  }
  proxy_.reset();
  paused_until_ = {};
}

void ProxyHost::Serve(CallPtr call) {
  if (!up()) return call->Finish(Error(Code::kUnavailable, "connection refused"));
  if (calls_.size() % 64 == 63)
    std::erase_if(calls_, [](const auto& weak) { return weak.expired(); });
  calls_.push_back(call);
  // The proxy only queues it, so even a paused one may be handed it.
  proxy_->Serve(std::move(call));
}

void ProxyHost::Run(std::function<void()> work) {
  if (scheduler_.now() >= paused_until_) return work();
  scheduler_.At(paused_until_, [this, work = std::move(work)] { Run(work); });
}

void ProxyHost::Write(LogLevel /*level*/, std::string_view line) {
  scheduler_.Trace(fmt::format("{}: {}", options.name, line));
  constexpr std::string_view kChosen = "upstream is http://";
  if (!line.starts_with(kChosen)) return;
  line.remove_prefix(kChosen.size());
  upstream_ = line.substr(0, line.find(':'));
}

void ProxyHost::Wake() {
  if (std::exchange(woken_, true)) return;
  scheduler_.After(scheduler_.random.Between(5us, 60us), [this] { Run([this] { Turn(); }); });
}

void ProxyHost::Turn() {
  woken_ = false;
  if (!up()) return;
  Instant due = proxy_->Turn(scheduler_.now() + clock_offset_);
  if (due != kNever) due -= clock_offset_;
  if (due >= timer_at_) return;
  timer_at_ = due;
  scheduler_.At(due, [this, due] {
    if (timer_at_ != due) return;
    timer_at_ = kNever;
    Wake();
  });
}

Fleet::~Fleet() {
  for (ProxyHost& proxy : proxies_) proxy.Kill();
  // The members' ends of the feeds refer to the wires.
  for (std::size_t i = 0; i < cluster_.size(); ++i) cluster_.host(i).Kill();
  for (Outsider& outsider : outsiders_) outsider.host().Kill();
}

ProxyHost& Fleet::Add(const std::vector<std::string>& endpoints, ProxyOptions options) {
  options.name = fmt::format("p{}", proxies_.size());
  for (const std::string& host : endpoints) options.endpoints.push_back({false, false, host, 2379});
  ProxyHost& proxy = proxies_.emplace_back(*this, cluster_.scheduler, std::move(options));
  proxy.Start();
  return proxy;
}

Host& Fleet::Resolve(const ProxyHost& from, const std::string& name) {
  if (addresses.contains(name)) return *addresses.at(name);
  if (from.addresses.contains(name)) return *from.addresses.at(name);
  if (name != "members") return cluster_.host(std::stoul(name.substr(1)));
  std::size_t index = cluster_.scheduler.random.Below(cluster_.size());
  for (std::size_t left = cluster_.size(); left > 0 && !cluster_.Votes(index); --left) {
    index = (index + 1) % cluster_.size();
  }
  return cluster_.host(index);
}

std::unique_ptr<Service> Fleet::Dial(ProxyHost& from, const Url& url) {
  const auto end_at = [](ProxyHost& proxy) {
    return End{[&proxy](std::function<void()> work) { proxy.Run(std::move(work)); }, &proxy};
  };
  End far;
  if (url.host.front() == 'p') {
    far = end_at(proxies_.at(std::stoul(url.host.substr(1))));
  } else {
    Host& host = Resolve(from, url.host);
    // A host that is down still refuses.
    far = {[&host](const std::function<void()>& work) { host.up() ? host.Run(work) : work(); },
           &host};
  }
  return Connect(cluster_.scheduler, wire(from, url.host), end_at(from), std::move(far),
                 from.options.name, [&from](std::string_view message) {
                   if (from.tap) from.tap(message);
                 });
}
}  // namespace holdfast::sim
