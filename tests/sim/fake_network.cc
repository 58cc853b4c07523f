#include "tests/sim/fake_network.h"

#include <algorithm>

namespace holdfast::sim {
class FakeNetwork::Port : public Network {
 public:
  Port(FakeNetwork& network, std::size_t index) : network_(network), index_(index) {}
  void Send(const std::string& url, PeerChannel channel, const OutputQueue& frame) override {
    network_.Send(index_, url, channel, frame.Joined());
  }
  // A load balancer, which may choose any host, the caller too.
  void SendToAny(const std::string& /*name*/, std::string_view frame) override {
    const Host& chosen = *network_.hosts_[network_.scheduler_.random.Below(network_.hosts_.size())];
    network_.Send(index_, chosen.url(), PeerChannel::kControl, frame);
  }
  void Flush() override {}
  void Reconnect(const std::string& /*url*/) override {}

 private:
  FakeNetwork& network_;
  std::size_t index_;
};

FakeNetwork::~FakeNetwork() = default;

Network& FakeNetwork::AddPort() {
  return *ports_.emplace_back(std::make_unique<Port>(*this, ports_.size()));
}

void FakeNetwork::Attach(Host& host) { hosts_.push_back(&host); }

void FakeNetwork::Around(std::size_t host, const std::function<void(Path&)>& change) {
  for (std::size_t other = 0; other < hosts_.size(); ++other) {
    if (other == host) continue;
    change(path(host, other));
    change(path(other, host));
  }
}

void FakeNetwork::Everywhere(const std::function<void(Path&)>& change) {
  for (std::size_t from = 0; from < hosts_.size(); ++from) {
    for (std::size_t to = 0; to < hosts_.size(); ++to) change(path(from, to));
  }
}

void FakeNetwork::Heal() {
  Everywhere([](Path& path) {
    Path healthy;
    healthy.delay = path.delay;
    healthy.jitter = path.jitter;
    path = healthy;
  });
}

void FakeNetwork::Refuse(std::size_t dialler, std::size_t dead) {
  if (path(dialler, dead).cut || path(dead, dialler).cut) return;
  scheduler_.After(2 * path(dead, dialler).delay,
                   [&host = *hosts_[dialler], &other = *hosts_[dead]] {
                     if (!other.up()) host.Run([&] { host.member().OnRefused(other.url()); });
                   });
}

void FakeNetwork::AnnounceDeath(std::size_t host) {
  for (std::size_t other = 0; other < hosts_.size(); ++other) Refuse(other, host);
}

void FakeNetwork::Send(std::size_t from, const std::string& url, PeerChannel channel,
                       std::string_view frame) {
  // The latest host to take an address has it.
  const auto found =
      std::find_if(hosts_.rbegin(), hosts_.rend(), [&](Host* host) { return host->url() == url; });
  if (found == hosts_.rend()) return;
  const auto to = static_cast<std::size_t>(hosts_.rend() - found - 1);
  Host& host = **found;
  State& state = paths_.at(from).at(to);
  const Path& way = state.path;
  Random& random = scheduler_.random;
  std::string filtered;
  if (filter) {
    filtered = frame;
    if (!filter(from, to, filtered)) return;
    frame = filtered;
  }
  if (way.cut || way.loss > 0 || way.reorder > 0) state.last_fault = scheduler_.now();
  if (way.cut) return scheduler_.Count("frame lost in a partition");
  if (random.Percent(way.loss)) return scheduler_.Count("frame lost");
  if (!host.up()) {
    if (random.Percent(20)) Refuse(from, to);
    return;
  }
  const auto deliver = [&](Instant when) {
    scheduler_.At(when, [&host, bytes = std::string(frame)]() mutable {
      host.Run(
          [&host, bytes = std::move(bytes)]() mutable { host.member().OnFrame(std::move(bytes)); });
    });
  };
  Instant arrival =
      std::max(scheduler_.now() + way.delay + random.Between(0us, way.jitter), way.stalled_until);
  for (Duration wait = 200ms; random.Percent(way.retransmit) && wait < 2s; wait *= 2)
    arrival += wait;
  if (random.Percent(way.repeat)) {
    scheduler_.Count("frame repeated");
    deliver(arrival + random.Between(0ms, 2s));
  }
  if (random.Percent(way.reorder)) {
    scheduler_.Count("frame reordered");
    return deliver(arrival + random.Between(0ms, random.Percent(20) ? 2s : 20ms));
  }
  Instant& last = state.last_arrival[static_cast<std::size_t>(channel)];
  last = std::max(last, arrival);
  deliver(last);
}
}  // namespace holdfast::sim
