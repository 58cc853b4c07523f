#include "core/member/links.h"

#include <algorithm>

namespace holdfast {
void Links::OnPing(MemberId from, const peer::Ping& ping) {
  const auto it = links_.find(from);
  if (it == links_.end()) return;
  Link& link = it->second;
  const Instant now = context_.now;
  link.condition = ping.condition();
  link.refused = false;
  link.their_clock = ping.sent();
  link.their_clock_at = now;
  // Only a new echo shows that our pings are getting through. One from before this machine last
  // booted could be any number.
  const std::int64_t clock = now.time_since_epoch().count();
  if (ping.echo() <= link.last_echo || ping.echo() > clock) return;
  link.last_echo = ping.echo();
  const Duration age(clock - ping.echo());
  if (ping.echo() < link.first_ping) return;
  link.answered = now;
  link.trips.Add(now, age - std::clamp(Duration(ping.held()), Duration(), age));
  if (!std::exchange(link.up, true)) {
    link.changed = now;
    context_.log().Info("in touch with " + context_.NameOf(from));
  }
}

void Links::OnRefused(MemberId id) {
  if (const auto it = links_.find(id); it != links_.end()) it->second.refused = true;
}

void Links::Excuse(Duration pause) {
  for (auto& [id, link] : links_) link.answered = std::min(link.answered + pause, context_.now);
}

void Links::Review() {
  const Membership& membership = context_.membership();
  const Instant now = context_.now;
  const Duration election = context_.timing.election;
  std::erase_if(links_, [&](const auto& item) { return membership.Find(item.first) == nullptr; });
  for (const MemberInfo& member : membership.members) {
    if (member.id == context_.self()) continue;
    const auto [it, added] = links_.try_emplace(member.id);
    Link& link = it->second;
    if (added) {
      link.changed = link.reconnected = now;
      link.first_ping = now.time_since_epoch().count();
    }
    if (link.up && (link.refused || now - link.answered > election)) {
      link.up = false;
      link.changed = now;
      context_.log().Warn("lost touch with " + context_.NameOf(member.id) +
                          (link.refused ? ": nothing listens at its peer URL" : ": it is silent"));
    }
    // TCP backs off for minutes during a partition, and would be slow to notice its end.
    if (!link.up && now - std::max(link.changed, link.reconnected) > 1s + 4 * election) {
      link.reconnected = now;
      context_.post.Reconnect(member.id);
    }
  }
}

void Links::SendPings(peer::Note& note) {
  peer::Ping& ping = *note.mutable_ping();
  ping.set_url(context_.options.peer_urls.front());
  ping.set_sent(context_.now.time_since_epoch().count());
  for (const auto& [id, link] : links_) {
    ping.set_echo(link.their_clock);
    ping.set_held((context_.now - link.their_clock_at).count());
    context_.post.Send(id, note);
  }
}

const Links::Link* Links::Up(MemberId id) const {
  const auto it = links_.find(id);
  return it != links_.end() && it->second.up ? &it->second : nullptr;
}

std::size_t Links::reach() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(context_.membership().members, [&](const MemberInfo& member) {
        return !member.learner && (member.id == context_.self() || Up(member.id) != nullptr);
      }));
}

Duration Links::span() const {
  Duration farthest{};
  for (const auto& [id, link] : links_) {
    if (link.up && context_.membership().IsVoter(id)) {
      farthest = std::max(farthest, link.trips.distance());
    }
  }
  return farthest;
}
}  // namespace holdfast
