#include "core/runtime/peer_network.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace holdfast {
PeerNetwork::PeerNetwork(LinkEnv env, bool tls)
    : env_(std::move(env)), joins_(env_, tls), sweep_(env_.loop, [this] { Sweep(); }) {
  // Somebody has just come up, and may be the one that we are waiting to dial again.
  env_.on_greeting = [this] {
    for (auto& [url, links] : outbound_) {
      for (auto& link : links) link->RetryNow();
    }
  };
  sweep_.Set(Now() + kSweepInterval);
}

Status PeerNetwork::ListenOn(const Url& url) {
  if (url.tls && !env_.ciphers.accept) {
    return Error(Code::kInvalidArgument, url.ToString() + " needs a peer certificate");
  }
  auto listener =
      Listen(env_.loop, url, {}, [this, tls = url.tls](std::unique_ptr<Connection> connection) {
        Accept(std::move(connection), tls);
      });
  HOLDFAST_TRY(listener);
  listeners_.push_back(std::move(*listener));
  return {};
}

void PeerNetwork::Accept(std::unique_ptr<Connection> connection, bool tls) {
  if (const std::size_t most = std::min(kMaxInbound, descriptors_); inbound_.size() >= most) {
    env_.log.Warn(fmt::format("the peer port has {} connections, which is the limit", most));
    if (!DropNonMember()) return;
  }
  auto link = std::make_unique<InboundLink>(
      env_, std::move(connection), tls, [this](InboundLink* closed) { inbound_.erase(closed); });
  InboundLink* key = link.get();
  inbound_[key] = {std::move(link), ++accepted_};
}

// Otherwise idle connections could keep members out. Those that have not even greeted us go first.
bool PeerNetwork::DropNonMember() {
  const auto least = std::ranges::min_element(inbound_, {}, [](const auto& item) {
    const FrameReader& frames = item.second.link->frames();
    return std::tuple(frames.from_member(), frames.greeted(), item.second.number);
  });
  if (least == inbound_.end() || least->second.link->frames().from_member()) return false;
  inbound_.erase(least);
  return true;
}

void PeerNetwork::Send(const std::string& url, PeerChannel channel, const OutputQueue& frame) {
  auto it = outbound_.find(url);
  if (it == outbound_.end()) {
    if (outbound_.size() >= std::min(kMaxDestinations, descriptors_ / 2)) return;
    const Result<Url> parsed = ParseUrl(url);
    if (!parsed.ok()) return env_.log.Warn("cannot dial a peer: " + parsed.error().message);
    if (parsed->tls && !env_.ciphers.dial) {
      return env_.log.Warn("cannot dial " + Quoted(url) + ": this member has no peer TLS settings");
    }
    it = outbound_.try_emplace(url).first;
    for (auto& link : it->second) link = std::make_unique<OutboundLink>(env_, url, *parsed);
    // Opened ahead of need, so that the first write after an election waits for no handshake.
    it->second[static_cast<std::size_t>(PeerChannel::kBulk)]->Send({});
  }
  it->second[static_cast<std::size_t>(channel)]->Send(frame);
}

void PeerNetwork::Flush() {
  for (auto& [url, links] : outbound_) {
    for (auto& link : links) link->Flush();
  }
}

void PeerNetwork::Reconnect(const std::string& url) {
  if (const auto it = outbound_.find(url); it != outbound_.end()) {
    for (auto& link : it->second) link->Reconnect();
  }
}

void PeerNetwork::Recheck() {
  std::erase_if(inbound_, [](auto& item) { return !item.second.link->Recheck(); });
  for (auto& [url, links] : outbound_) {
    for (auto& link : links) link->Recheck();
  }
}

void PeerNetwork::Sweep() {
  sweep_.Set(Now() + kSweepInterval);
  for (auto& [key, inbound] : inbound_) {
    inbound.idle_sweeps = inbound.link->TakeUsed() ? 0 : inbound.idle_sweeps + 1;
  }
  std::erase_if(inbound_, [](const auto& item) { return item.second.idle_sweeps >= 2; });
  std::erase_if(outbound_, [](auto& item) {
    auto& [control, bulk] = item.second;
    const bool used = control->TakeUsed();
    if (used) bulk->Send({});
    return !used;
  });
}
}  // namespace holdfast
