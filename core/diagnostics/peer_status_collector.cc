#include "core/diagnostics/peer_status_collector.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/node.pb.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

constexpr Duration kFreshFor = 500ms;
constexpr Duration kTimeout = 1s;
}  // namespace

bool PeerStatusCollector::Awaits(const Round& round) const {
  return raft_.now() - round.asked < kTimeout &&
         std::ranges::any_of(peers_.all(), [&](const auto& item) {
           const auto& [id, link] = item;
           return link.up && !round.responses.contains(id);
         });
}

void PeerStatusCollector::Join(Round& round, const std::string& question,
                               std::function<void()> done) {
  if (round.waiting.size() >= kMaxWaiting) return done();
  if (round.waiting.empty()) {
    if (round.id != 0 && raft_.now() - round.asked < kFreshFor) return done();
    round.id = raft_.incarnation() + ++rounds_begun_;
    round.asked = raft_.now();
    round.responses.clear();
    peer::PeerMessage message;
    peer::StatusRequest& status_request = *message.mutable_status_request();
    status_request.set_round(round.id);
    status_request.set_usage_question(question);
    for (const auto& [id, link] : peers_.all()) {
      if (link.up) transport_.Send(id, message);
    }
    if (!question.empty()) round.responses[raft_.self()] = Respond(status_request);
    open_.push_back(&round);
  }
  round.waiting.push_back(std::move(done));
  env_.wake();
}

void PeerStatusCollector::Ask(std::function<void()> done) { Join(status_, {}, std::move(done)); }

void PeerStatusCollector::AskUsage(std::string asker, const std::string& question,
                                   UsageAnswered done) {
  if (!usage_.contains(question)) {
    DropOldRounds();
    const auto own = static_cast<std::size_t>(std::ranges::count_if(
        usage_, [&](const auto& round) { return round.second.asker == asker; }));
    if (asker.empty() ? own >= kMaxRoundsOfRoot
                      : own >= kMaxRoundsOfUser || usage_.size() >= kMaxRounds - kMaxRoundsOfRoot) {
      return done(errors::kTooManyRequests.Because("use is asked for in too many ways at once"));
    }
    usage_[question].asker = std::move(asker);
  }
  Round& round = usage_[question];
  Join(round, question, [this, &round, done = std::move(done)] { done(UsageAnswers(round)); });
}

std::vector<UsageAnswer> PeerStatusCollector::UsageAnswers(const Round& round) const {
  std::vector<UsageAnswer> answers;
  for (const auto& member : raft_.membership().members) {
    const std::string& name = member.profile.name;
    UsageAnswer& answer = answers.emplace_back(
        UsageAnswer{name.empty() ? fmt::format("{:x}", Raw(member.id)) : name});
    const auto response = round.responses.find(member.id);
    if (response == round.responses.end()) {
      answer.problem = "it did not answer";
    } else if (!response->second.has_usage()) {
      answer.problem = "its version does not count use";
    } else {
      answer.report = response->second.usage();
    }
  }
  std::ranges::stable_sort(answers, {}, &UsageAnswer::member);
  return answers;
}

void PeerStatusCollector::DropOldRounds() {
  next_drop_ = raft_.now() + kTimeout;
  std::erase_if(usage_, [this](const auto& item) {
    return item.second.waiting.empty() && raft_.now() - item.second.asked >= kFreshFor;
  });
}

// A callback may ask again, so its round counts as waited for until the last one has run.
void PeerStatusCollector::Flush() {
  for (std::size_t next = 0; next < open_.size();) {
    Round& round = *open_[next];
    if (Awaits(round)) {
      ++next;
      continue;
    }
    for (std::size_t i = 0; i < round.waiting.size(); ++i) std::exchange(round.waiting[i], {})();
    round.waiting.clear();
    std::erase(open_, &round);
  }
  if (!usage_.empty() && raft_.now() >= next_drop_) DropOldRounds();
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

peer::StatusResponse PeerStatusCollector::Respond(const peer::StatusRequest& status_request) const {
  peer::StatusResponse response;
  response.set_round(status_request.round());
  if (!status_request.usage_question().empty()) {
    response.set_usage(state_.ReportUsage(status_request.usage_question()));
    return response;
  }
  hf::DescribeResponse part = OwnPart();
  if (auto& proxies = *part.mutable_proxies(); proxies.size() > kMaxProxies) {
    std::stable_sort(proxies.pointer_begin(), proxies.pointer_end(),
                     [](const auto* one, const auto* other) { return one->lag() > other->lag(); });
    proxies.DeleteSubrange(kMaxProxies, proxies.size() - kMaxProxies);
  }
  response.set_description(part.SerializeAsString());
  return response;
}

void PeerStatusCollector::OnRequest(MemberId from, const peer::StatusRequest& status_request) {
  peer::PeerMessage message;
  *message.mutable_status_response() = Respond(status_request);
  transport_.Send(from, message);
}

void PeerStatusCollector::OnResponse(MemberId from, const peer::StatusResponse& status_response) {
  if (!peers_.all().contains(from)) return;
  for (Round* round : open_) {
    if (round->id == status_response.round()) round->responses[from] = status_response;
  }
}

void PeerStatusCollector::Describe(hf::DescribeResponse& out) const {
  for (hf::MemberView& member : *out.mutable_members()) {
    const MemberId id{member.id()};
    hf::DescribeResponse part;
    if (id == raft_.self()) {
      part = OwnPart();
    } else if (const auto status_response = status_.responses.find(id);
               status_response == status_.responses.end() ||
               !part.ParseFromString(status_response->second.description())) {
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
