#include "core/health/failure_detector.h"

#include <algorithm>

namespace holdfast {
namespace {
// A slower round trip leaves too much doubt about when the other clock was read.
constexpr Duration kClockTrip = 500ms;
}  // namespace

// Were every link an event, one death among forty members would fill the record.
void FailureDetector::Report(MemberId peer, LogLevel level, const std::string& text) {
  const Membership& membership = raft_.membership();
  env_.log.Write(level, text);
  if (raft_.leading() != nullptr ||
      (membership.IsVoter(peer) && membership.IsVoter(raft_.self()))) {
    events_.Record(event::kLink, level, text);
  }
}

bool FailureDetector::OnPing(MemberId from, const peer::Ping& ping) {
  const auto it = links_.find(from);
  if (it == links_.end()) {
    if (!ping.reply() && unlisted_.size() < PeerTransport::kMaxUnlisted) unlisted_.insert(from);
    return false;
  }
  Link& link = it->second;
  const Instant now = raft_.now();
  const bool first = std::exchange(link.refused, false) || link.their_clock == 0;
  link.health_report = ping.health_report();
  link.their_clock = ping.sent();
  link.their_clock_at = now;
  // Only a new echo shows that our pings are getting through. One from an earlier run could be any
  // number.
  const std::int64_t clock = now.time_since_epoch().count();
  if (ping.echo() <= link.last_echo || ping.echo() > clock) return first;
  link.last_echo = ping.echo();
  link.answered = now;
  const Duration age(clock - ping.echo());
  // A round trip that spans a pause of this process is not the link's.
  if (now - age >= resumed_) {
    const Duration trip = age - std::clamp(Duration(ping.held()), Duration(), age);
    link.trips.Add(now, trip);
    link.all_trips.Add(trip);
    if (const Duration theirs(ping.health_report().wall_time()); theirs > 0s && trip < kClockTrip)
      link.clock_offset = theirs - (env_.WallTime(raft_.now()) - trip / 2);
  }
  if (std::exchange(link.up, true)) return first;
  link.changed = now;
  if (link.losses == 0) {
    env_.log.Info("in touch with " + raft_.membership().NameOf(from));
  } else {
    Report(from, LogLevel::kInfo, "in touch with " + raft_.membership().NameOf(from) + " again");
  }
  return true;
}

bool FailureDetector::OnRefused(MemberId id) {
  const auto it = links_.find(id);
  return it != links_.end() && !std::exchange(it->second.refused, true);
}

void FailureDetector::DiscountPause(Duration pause) {
  resumed_ = raft_.now();
  for (auto& [id, link] : links_) link.answered = std::min(link.answered + pause, raft_.now());
}

void FailureDetector::Tick() {
  const Membership& membership = raft_.membership();
  const Instant now = raft_.now();
  const Duration election = raft_.timing().election;
  std::erase_if(links_, [&](const auto& item) { return membership.Find(item.first) == nullptr; });
  for (const MemberInfo& member : membership.members) {
    if (member.id == raft_.self()) continue;
    const auto [it, added] = links_.try_emplace(member.id);
    Link& link = it->second;
    if (added) {
      link.changed = link.reconnected = now;
      link.last_echo = now.time_since_epoch().count() - 1;
    }
    if (link.up && (link.refused || now - link.answered > election)) {
      link.up = false;
      link.changed = now;
      ++link.losses;
      Report(member.id, LogLevel::kWarn,
             "lost touch with " + raft_.membership().NameOf(member.id) +
                 (link.refused ? ": nothing listens at its peer URL" : ": it is silent"));
    }
    // TCP backs off for minutes during a partition, and would be slow to notice its end.
    if (!link.up && now - std::max(link.changed, link.reconnected) > 1s + 4 * election) {
      link.reconnected = now;
      transport_.Reconnect(member.id);
    }
  }
}

void FailureDetector::SendPings(peer::PeerMessage& message) {
  peer::Ping& ping = *message.mutable_ping();
  ping.set_url(options_.peer_urls.front());
  ping.set_movable(options_.self_managed());
  ping.set_sent(raft_.now().time_since_epoch().count());
  ping.set_token(token_);
  ping.set_has_leader(raft_.leader() != kNoMember);
  for (auto& [id, link] : links_) {
    stale_dir_.FillPing(id, ping);
    if (!link.up && (link.losses > 0 || link.refused)) ++link.failed_pings;
    ping.set_echo(link.their_clock);
    ping.set_held((raft_.now() - link.their_clock_at).count());
    transport_.Send(id, message);
  }
  // A member that this one does not list yet waits for a ping too, before it counts a vote.
  ping.set_echo(0);
  ping.set_reply(true);
  for (const MemberId id : std::exchange(unlisted_, {})) {
    stale_dir_.FillPing(id, ping);
    transport_.Send(id, message);
  }
  ping.set_reply(false);
  // If it reaches nobody, every address that it knows may have changed while it was away. Otherwise
  // the ping is for any second cluster that has arisen behind the same name.
  const bool lost = reachable_voters() <= 1 && !links_.empty();
  if (options_.join.empty() || raft_.now() - searched_ < (lost ? 1s : 5s) ||
      !(lost || raft_.membership().IsVoter(raft_.self())))
    return;
  searched_ = raft_.now();
  stale_dir_.FillPing(kNoMember, ping);
  transport_.SendToAny(options_.join, message);
}

const FailureDetector::Link* FailureDetector::Up(MemberId id) const {
  const auto it = links_.find(id);
  return it != links_.end() && it->second.up ? &it->second : nullptr;
}

bool FailureDetector::JustLost(MemberId id) const {
  const auto it = links_.find(id);
  return it != links_.end() && !it->second.up && it->second.changed == raft_.now() &&
         it->second.their_clock != 0;
}

std::size_t FailureDetector::reachable_voters() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(raft_.membership().members, [&](const MemberInfo& member) {
        return !member.learner && (member.id == raft_.self() || Up(member.id) != nullptr);
      }));
}

Duration FailureDetector::max_voter_rtt() const {
  Duration farthest{};
  for (const auto& [id, link] : links_) {
    if (link.up && raft_.membership().IsVoter(id)) {
      farthest = std::max(farthest, link.trips.distance());
    }
  }
  return farthest;
}
}  // namespace holdfast
