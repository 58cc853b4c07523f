#include "core/diagnostics/peer_status_collector.h"

#include <algorithm>

#include "core/api/node.pb.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

constexpr Duration kFreshFor = 500ms;
constexpr Duration kPatience = 1s;
}  // namespace

bool PeerStatusCollector::Awaits() const {
  return std::ranges::any_of(links_.all(), [&](const auto& item) {
    const auto& [id, link] = item;
    return link.up && link.condition.answers_questions() && !accounts_.contains(id);
  });
}

void PeerStatusCollector::Ask(std::function<void()> done) {
  if (waiting_.size() >= kMaxWaiting) return done();
  if (waiting_.empty()) {
    if (round_ > 0 && context_.now - asked_ < kFreshFor) return done();
    asked_ = context_.now;
    accounts_.clear();
    peer::PeerMessage note;
    note.mutable_question()->set_round(context_.process + ++round_);
    for (const auto& [id, link] : links_.all()) {
      if (link.up) context_.post.Send(id, note);
    }
  }
  waiting_.push_back(std::move(done));
  context_.world.wake();
}

void PeerStatusCollector::Flush() {
  if (waiting_.empty() || (Awaits() && context_.now - asked_ < kPatience)) return;
  for (const auto& done : std::exchange(waiting_, {})) done();
}

hf::DescribeResponse PeerStatusCollector::OwnPart() const {
  hf::DescribeResponse part;
  state_.DescribeProxies(part);
  hf::MemberView& self = *part.add_members();
  self.set_proxies(static_cast<std::uint32_t>(part.proxies_size()));
  for (const auto& [id, link] : links_.all()) {
    hf::LinkView& view = *self.add_links();
    view.set_peer_id(Raw(id));
    view.set_up(link.up);
    if (!link.up) continue;
    view.set_round_trip_us(link.trips.distance().count());
    view.set_jitter_us(link.trips.jitter().count());
  }
  return part;
}

void PeerStatusCollector::OnQuestion(MemberId from, const peer::Question& question) {
  hf::DescribeResponse part = OwnPart();
  if (auto& proxies = *part.mutable_proxies(); proxies.size() > kMaxProxies) {
    std::stable_sort(proxies.pointer_begin(), proxies.pointer_end(),
                     [](const auto* one, const auto* other) { return one->lag() > other->lag(); });
    proxies.DeleteSubrange(kMaxProxies, proxies.size() - kMaxProxies);
  }
  peer::PeerMessage note;
  note.mutable_account()->set_round(question.round());
  note.mutable_account()->set_description(part.SerializeAsString());
  context_.post.Send(from, note);
}

void PeerStatusCollector::OnAccount(MemberId from, const peer::Account& account) {
  if (account.round() == context_.process + round_ && links_.all().contains(from))
    accounts_[from] = account.description();
}

void PeerStatusCollector::Describe(hf::DescribeResponse& out) const {
  for (hf::MemberView& member : *out.mutable_members()) {
    const MemberId id{member.id()};
    hf::DescribeResponse part;
    if (id == context_.self()) {
      part = OwnPart();
    } else if (const auto account = accounts_.find(id);
               account == accounts_.end() || !part.ParseFromString(account->second)) {
      continue;
    }
    if (part.members().empty()) continue;
    member.set_proxies(part.members(0).proxies());
    member.mutable_links()->Swap(part.mutable_members(0)->mutable_links());
    for (hf::ProxyView& proxy : *part.mutable_proxies()) {
      proxy.set_upstream(member.name());
      *out.add_proxies() = std::move(proxy);
    }
  }
}
}  // namespace holdfast
