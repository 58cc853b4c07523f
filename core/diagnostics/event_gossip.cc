#include "core/diagnostics/event_gossip.h"

#include <algorithm>

namespace holdfast {
namespace {
constexpr Duration kLookInterval = 100ms;
constexpr Duration kRepeatInterval = 2s;
}  // namespace

void EventGossip::OnEvents(MemberId from, const peer::EventBatch& batch) {
  if (!peers_.all().contains(from)) return;
  Peer& peer = progress_[from];
  if (batch.incarnation() != peer.incarnation) {
    peer = {};
    peer.incarnation = batch.incarnation();
    peer.owed_answer = true;
  }
  peer.confirmed = batch.heard_incarnation() == raft_.incarnation()
                       ? std::min(batch.heard(), events_.latest())
                       : 0;
  peer.sent = std::max(peer.sent, peer.confirmed);
  for (const peer::Event& event : batch.events()) events_.Add(event);
  if (batch.after() <= peer.heard) peer.heard = std::max(peer.heard, batch.through());
  peer.owed_answer |= batch.through() > batch.after();
  next_flush_ = {};
}

void EventGossip::SendTo(MemberId id, Peer& peer) {
  const bool has_events = peer.incarnation != 0 && peer.sent < events_.latest() &&
                          peer.sent - peer.confirmed < kMaxUnconfirmed;
  if (!std::exchange(peer.owed_answer, false) && !has_events) return;
  peer::PeerMessage message;
  peer::EventBatch& batch = *message.mutable_event_batch();
  batch.set_incarnation(raft_.incarnation());
  batch.set_heard_incarnation(peer.incarnation);
  batch.set_heard(peer.heard);
  batch.set_after(peer.sent);
  if (has_events) {
    auto it = events_.arrivals().upper_bound(peer.sent);
    for (; it != events_.arrivals().end() && batch.events_size() < kEventsPerMessage; ++it) {
      *batch.add_events() = it->second;
      peer.sent = it->first;
    }
  }
  batch.set_through(peer.sent);
  transport_.Send(id, message);
}

void EventGossip::Flush() {
  const Instant now = raft_.now();
  if (now < next_flush_ && flushed_ == events_.latest()) return;
  next_flush_ = now + kLookInterval;
  flushed_ = events_.latest();
  std::erase_if(progress_, [&](const auto& item) { return !peers_.all().contains(item.first); });
  for (const auto& [id, link] : peers_.all()) {
    Peer& peer = progress_[id];
    if (!link.up) peer.repeat_at = {};
    // Any message may be lost, the one that tells of a restart too.
    if (link.up && now >= peer.repeat_at) {
      peer.repeat_at = now + kRepeatInterval;
      peer.sent = peer.confirmed;
      peer.owed_answer = true;
    }
    SendTo(id, peer);
  }
}
}  // namespace holdfast
