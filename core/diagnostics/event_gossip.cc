#include "core/diagnostics/event_gossip.h"

#include <algorithm>

namespace holdfast {
namespace {
constexpr Duration kLookInterval = 100ms;
constexpr Duration kRepeatInterval = 2s;
}  // namespace

void EventGossip::OnNews(MemberId from, const peer::News& news) {
  if (!links_.all().contains(from)) return;
  Peer& peer = peers_[from];
  if (news.process() != peer.process) {
    peer = {};
    peer.process = news.process();
    peer.owed_answer = true;
  }
  peer.confirmed = news.heard_process() == context_.process
                       ? std::min(news.heard(), context_.chronicle.latest())
                       : 0;
  peer.sent = std::max(peer.sent, peer.confirmed);
  for (const peer::Event& event : news.events()) context_.chronicle.Add(event);
  if (news.after() <= peer.heard) peer.heard = std::max(peer.heard, news.through());
  peer.owed_answer |= news.through() > news.after();
  next_flush_ = {};
}

void EventGossip::Tell(MemberId id, Peer& peer) {
  const EventLog& chronicle = context_.chronicle;
  const bool has_news = peer.process != 0 && peer.sent < chronicle.latest() &&
                        peer.sent - peer.confirmed < kMaxUnconfirmed;
  if (!std::exchange(peer.owed_answer, false) && !has_news) return;
  peer::PeerMessage note;
  peer::News& news = *note.mutable_news();
  news.set_process(context_.process);
  news.set_heard_process(peer.process);
  news.set_heard(peer.heard);
  news.set_after(peer.sent);
  if (has_news) {
    auto it = chronicle.arrivals().upper_bound(peer.sent);
    for (; it != chronicle.arrivals().end() && news.events_size() < kEventsPerNote; ++it) {
      *news.add_events() = it->second;
      peer.sent = it->first;
    }
  }
  news.set_through(peer.sent);
  context_.post.Send(id, note);
}

void EventGossip::Flush() {
  const Instant now = context_.now;
  if (now < next_flush_ && flushed_ == context_.chronicle.latest()) return;
  next_flush_ = now + kLookInterval;
  flushed_ = context_.chronicle.latest();
  std::erase_if(peers_, [&](const auto& item) { return !links_.all().contains(item.first); });
  for (const auto& [id, link] : links_.all()) {
    Peer& peer = peers_[id];
    if (!link.up) peer.repeat_at = {};
    // Any note may be lost, the one that tells of a restart too.
    if (link.up && now >= peer.repeat_at) {
      peer.repeat_at = now + kRepeatInterval;
      peer.sent = peer.confirmed;
      peer.owed_answer = true;
    }
    Tell(id, peer);
  }
}
}  // namespace holdfast
