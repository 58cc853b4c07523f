#include "core/feed/feed_subscriptions.h"

#include <algorithm>

#include "core/watch/watch_permit.h"

namespace holdfast::feed {
FeedSubscriptions::~FeedSubscriptions() {
  while (!entries_.empty()) Remove(entries_.begin()->first);
}

Status FeedSubscriptions::Add(const holdfastpb::FeedSubscription& wire, bool open) {
  const auto [it, added] = entries_.try_emplace(wire.id());
  if (!added) return ProtocolError("a subscription's id is in use");
  Entry& entry = it->second;
  entry.id = wire.id();
  entry.range = FromWire(wire.range());
  entry.previous = wire.previous();
  entry.caller = wire.caller();
  HOLDFAST_TRY(budget_.Charge(Weight(entry.range)));
  if (entry.range.empty()) return ProtocolError("a subscription's range is empty");
  if (!open) return {};
  // A caller whose token has run out keeps what it has, but starts nothing.
  const FeedCallers::Caller* caller = callers_.Find(entry.caller);
  const bool allowed = caller != nullptr && MayRead(caller->granted.get(), entry.range) &&
                       caller->known->lifetime().value_or(1us) > Duration{};
  Request(entry, allowed ? caller : nullptr);
  return {};
}

void FeedSubscriptions::RequestAll() {
  for (auto it = entries_.begin(); it != entries_.end();) {
    Entry& entry = (it++)->second;
    Request(entry, callers_.FindReader(entry.range, entry.caller));
  }
}

void FeedSubscriptions::Request(Entry& entry, const FeedCallers::Caller* reader) {
  if (reader == nullptr && server_.host.state().auth_enabled()) return End(entry);
  entry.source = server_.host.Subscribe(entry.range, entry.previous,
                                        reader != nullptr ? reader->known.get() : nullptr);
  if (!entry.source) return End(entry);
  pending_.insert(entry.id);
}

bool FeedSubscriptions::waiting_for_host() const {
  return std::ranges::any_of(pending_, [&](std::uint64_t id) {
    return entries_.at(id).source->state() == RangeSubscription::State::kPending;
  });
}

void FeedSubscriptions::StartLive(Revision position) {
  for (auto it = pending_.begin(); it != pending_.end();) {
    Entry& entry = entries_.at(*it++);
    if (entry.source->state() == RangeSubscription::State::kLost) {
      End(entry);
    } else if (entry.source->state() == RangeSubscription::State::kLive) {
      pending_.erase(entry.id);
      // Where the history does not reach back, the proxy sees the gap and makes up for it.
      entry.since = (position + 1 >= entry.source->oldest() ? position : server_.dispatched) + 1;
      entry.since = std::max(entry.since, entry.source->oldest());
      entry.compacted = entry.source->compacted();
      auto& subscribers = server_.subscribers[entry.range];
      entry.place = subscribers.insert(subscribers.end(), &feed_);
      sender_.Add(entry);
      notices_ += SubscribedNotice(entry.id, entry.since, entry.compacted);
    }
  }
}

void FeedSubscriptions::EndForbidden() {
  for (auto it = entries_.begin(); it != entries_.end();) {
    Entry& entry = (it++)->second;
    if (ended_.contains(entry.id)) continue;
    if (callers_.FindReader(entry.range, entry.caller) == nullptr) End(entry);
  }
}

Status FeedSubscriptions::Review() {
  for (auto& [id, entry] : entries_) {
    if (entry.since == Revision() || ended_.contains(id)) continue;
    if (entry.source->state() == RangeSubscription::State::kLost) {
      return Error(Code::kAborted, "holdfast: the upstream lost a subscription");
    }
    if (std::exchange(entry.compacted, entry.source->compacted()) != entry.compacted) {
      notices_ += SubscribedNotice(id, entry.since, entry.compacted);
    }
  }
  return {};
}

Status FeedSubscriptions::Flush(std::int64_t& budget) {
  HOLDFAST_TRY(sender_.Flush(budget, ended_));
  while (!ended_.empty() && entries_.at(*ended_.begin()).last <= sender_.position()) {
    Remove(*ended_.begin());
  }
  return {};
}

void FeedSubscriptions::End(Entry& entry) {
  notices_ += SubscribedNotice(entry.id, {}, {});
  if (entry.since == Revision()) return Remove(entry.id);
  entry.last = server_.dispatched;
  ended_.insert(entry.id);
}

void FeedSubscriptions::Remove(std::uint64_t id) {
  const auto node = entries_.extract(id);
  if (!node) return;
  const Entry& entry = node.mapped();
  if (entry.since != Revision()) {
    sender_.Remove(entry);
    auto& subscribers = server_.subscribers[entry.range];
    subscribers.erase(entry.place);
    if (subscribers.empty()) server_.subscribers.Erase(entry.range);
  }
  budget_.Release(Weight(entry.range));
  pending_.erase(id);
  ended_.erase(id);
}
}  // namespace holdfast::feed
