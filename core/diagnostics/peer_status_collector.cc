#include "core/diagnostics/peer_status_collector.h"

#include <algorithm>

#include "core/api/node.pb.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

constexpr Duration kFreshFor = 500ms;
constexpr Duration kTimeout = 1s;
}  // namespace

bool PeerStatusCollector::Awaits() const {
  return std::ranges::any_of(peers_.all(), [&](const auto& item) {
    const auto& [id, link] = item;
    return link.up && !responses_.contains(id);
  });
}

void PeerStatusCollector::Ask(std::function<void()> done) {
  if (waiting_.size() >= kMaxWaiting) return done();
  if (waiting_.empty()) {
    if (round_ > 0 && raft_.now() - asked_ < kFreshFor) return done();
    asked_ = raft_.now();
    responses_.clear();
    peer::PeerMessage message;
    message.mutable_status_request()->set_round(raft_.incarnation() + ++round_);
    for (const auto& [id, link] : peers_.all()) {
      if (link.up) transport_.Send(id, message);
    }
  }
  waiting_.push_back(std::move(done));
  env_.wake();
}

void PeerStatusCollector::Flush() {
  if (waiting_.empty() || (Awaits() && raft_.now() - asked_ < kTimeout)) return;
  for (const auto& done : std::exchange(waiting_, {})) done();
}

hf::DescribeResponse PeerStatusCollector::OwnPart() const {
  hf::DescribeResponse part;
  state_.DescribeProxies(part);
  hf::MemberView& self = *part.add_members();
  if (env_.tls != nullptr) *self.mutable_tls() = *env_.tls;
  self.set_proxies(static_cast<std::uint32_t>(part.proxies_size()));
  for (const auto& [id, link] : peers_.all()) {
    hf::LinkView& view = *self.add_links();
    view.set_peer_id(Raw(id));
    view.set_up(link.up);
    if (!link.up) continue;
    view.set_round_trip_us(link.trips.distance().count());
    view.set_jitter_us(link.trips.jitter().count());
  }
  return part;
}

void PeerStatusCollector::OnRequest(MemberId from, const peer::StatusRequest& status_request) {
  hf::DescribeResponse part = OwnPart();
  if (auto& proxies = *part.mutable_proxies(); proxies.size() > kMaxProxies) {
    std::stable_sort(proxies.pointer_begin(), proxies.pointer_end(),
                     [](const auto* one, const auto* other) { return one->lag() > other->lag(); });
    proxies.DeleteSubrange(kMaxProxies, proxies.size() - kMaxProxies);
  }
  peer::PeerMessage message;
  message.mutable_status_response()->set_round(status_request.round());
  message.mutable_status_response()->set_description(part.SerializeAsString());
  transport_.Send(from, message);
}

void PeerStatusCollector::OnResponse(MemberId from, const peer::StatusResponse& status_response) {
  if (status_response.round() == raft_.incarnation() + round_ && peers_.all().contains(from))
    responses_[from] = status_response.description();
}

void PeerStatusCollector::Describe(hf::DescribeResponse& out) const {
  for (hf::MemberView& member : *out.mutable_members()) {
    const MemberId id{member.id()};
    hf::DescribeResponse part;
    if (id == raft_.self()) {
      part = OwnPart();
    } else if (const auto status_response = responses_.find(id);
               status_response == responses_.end() ||
               !part.ParseFromString(status_response->second)) {
      continue;
    }
    if (part.members().empty()) continue;
    if (part.members(0).has_tls()) *member.mutable_tls() = part.members(0).tls();
    member.set_proxies(part.members(0).proxies());
    member.mutable_links()->Swap(part.mutable_members(0)->mutable_links());
    for (hf::ProxyView& proxy : *part.mutable_proxies()) {
      proxy.set_upstream(member.name());
      *out.add_proxies() = std::move(proxy);
    }
  }
}
}  // namespace holdfast
