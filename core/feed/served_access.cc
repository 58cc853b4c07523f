// The half of ServedFeed that decides what a proxy is sent.
#include <algorithm>

#include "core/api/errors.h"
#include "core/feed/served_feed.h"

namespace holdfast::feed {
namespace {
// Beyond this in all, only modest feeds may grow, so that greedy ones cannot keep them out.
constexpr std::size_t kMaxTotalWeight = 1 << 30;
constexpr std::size_t kModestWeight = 64 << 10;
}  // namespace

Status ServedFeed::Charge(std::size_t& own, std::size_t weight, std::size_t limit) {
  own += weight;
  commons_->weight += weight;
  if (own > 2 * limit) return Breach("too many callers or subscriptions");
  if (own > kModestWeight && commons_->weight > kMaxTotalWeight) {
    return errors::kTooManyRequests.Because(
        "the feeds here have too many callers or subscriptions");
  }
  return {};
}

void ServedFeed::Refund(std::size_t& own, std::size_t weight) {
  own -= weight;
  commons_->weight -= weight;
}

Status ServedFeed::Introduce(const holdfastpb::FeedCaller& wire) {
  const auto& sender = call_->info().credentials;
  auto credentials = FromWire(wire.chain(), sender);
  if (!credentials) return Breach("a caller has no credentials, or came through too many proxies");
  const auto [it, added] = callers_.try_emplace(wire.id());
  if (!added) return Breach("a caller's id is in use");
  it->second.weight = Weight(*credentials) - Weight(*sender);
  it->second.credentials = std::move(credentials);
  return Charge(caller_bytes_, it->second.weight, kMaxCallerBytes);
}

void ServedFeed::Identify(std::uint64_t id) {
  if (++awaited_ > 2 * kMaxCallerBytes / Weight(Credentials{})) {
    return Fail(Breach("too many callers wait to be identified"));
  }
  commons_->host.Identify(callers_.at(id).credentials,
                          [weak = weak_from_this(), id](Host::Identified known) {
                            const auto self = weak.lock();
                            if (!self || self->commons_ == nullptr) return;
                            --self->awaited_;
                            self->Schedule();
                            const auto it = self->callers_.find(id);
                            if (it == self->callers_.end()) return;
                            Caller& caller = it->second;
                            if (!known.ok()) return self->Tell(id, caller, known.error());
                            caller.known = std::move(*known);
                            self->Tell(id, caller, caller.known->identity());
                          });
}

void ServedFeed::Tell(std::uint64_t id, Caller& caller, const Result<IdentityPtr>& identity) {
  holdfastpb::FeedGrant grant;
  grant.set_caller(id);
  if (identity.ok()) {
    caller.told = *identity;
    grant.set_identity(EncodeIdentity(**identity));
    if (const auto lifetime = caller.known->lifetime()) {
      grant.set_lifetime_us(std::max<std::int64_t>(lifetime->count(), 1));
    }
  } else {
    ToWire(identity.error(), *grant.mutable_refusal());
    caller.known.reset();
    caller.told.reset();
  }
  wire::AppendBytes(notices_, holdfastpb::FeedDown::kGrantsFieldNumber, grant.SerializeAsString());
}

Status ServedFeed::Subscribe(const holdfastpb::FeedSubscription& wire) {
  const auto [it, added] = subscriptions_.try_emplace(wire.id());
  if (!added) return Breach("a subscription's id is in use");
  Entry& entry = it->second;
  entry.id = wire.id();
  entry.range = FromWire(wire.range());
  entry.previous = wire.previous();
  entry.caller = wire.caller();
  HOLDFAST_TRY(Charge(subscription_bytes_, Weight(entry.range), kMaxSubscriptionBytes));
  if (entry.range.empty()) return Breach("a subscription's range is empty");
  if (phase_ != Phase::kOpen) return {};

  // A caller whose token has run out keeps what it has, but starts nothing.
  const auto caller = callers_.find(entry.caller);
  const bool allowed = caller != callers_.end() &&
                       MayRead(caller->second.told.get(), entry.range) &&
                       caller->second.known->lifetime().value_or(1us) > Duration{};
  AskHold(it, allowed ? &caller->second : nullptr);
  Schedule();
  return {};
}

const ServedFeed::Caller* ServedFeed::FindReader(Entry& entry) const {
  const auto reads = [&](const auto& caller) {
    return MayRead(caller.second.told.get(), entry.range);
  };
  auto it = callers_.find(entry.caller);
  if (it == callers_.end() || !reads(*it)) it = std::ranges::find_if(callers_, reads);
  if (it == callers_.end()) return nullptr;
  entry.caller = it->first;
  return &it->second;
}

void ServedFeed::AskHold(Entries::iterator entry, const Caller* reader) {
  if (reader == nullptr && commons_->host.state().auth_enabled) return End(entry);
  entry->second.hold = commons_->host.Keep(entry->second.range, entry->second.previous,
                                           reader != nullptr ? reader->known.get() : nullptr);
  pending_.insert(entry->first);
}

void ServedFeed::SettleHolds(Revision position) {
  for (auto it = pending_.begin(); it != pending_.end();) {
    const auto found = subscriptions_.find(*it++);
    Entry& entry = found->second;
    if (entry.hold->state() == Hold::State::kLost) {
      End(found);
    } else if (entry.hold->state() == Hold::State::kLive) {
      pending_.erase(found->first);
      // Where the history no longer reaches back, the proxy sees the gap and makes up for it.
      entry.since = (position + 1 >= entry.hold->oldest() ? position : commons_->dispatched) + 1;
      entry.since = std::max(entry.since, entry.hold->oldest());
      entry.compacted = entry.hold->compacted();
      auto& subscribers = commons_->subscribers[entry.range];
      entry.place = subscribers.insert(subscribers.end(), this);
      outflow_.Add(entry);
      Tell(found->first, entry.since, entry.compacted);
    }
  }
}

void ServedFeed::Recheck() {
  for (auto& [id, caller] : callers_) {
    if (!caller.known) continue;
    const Result<IdentityPtr> now = caller.known->identity();
    if (!now.ok() || (*now != caller.told && **now != *caller.told)) Tell(id, caller, now);
  }
  if (commons_->state.auth_enabled && phase_ >= Phase::kSubscribing) {
    for (auto it = subscriptions_.begin(); it != subscriptions_.end();) {
      const auto entry = it++;
      if (!ended_.contains(entry->first) && FindReader(entry->second) == nullptr) End(entry);
    }
  }
  if (notices_.empty() && state_told_ == commons_->state_number) return;
  Schedule();
  if (phase_ != Phase::kOpen) return;
  // The notices must not slip behind changes that come later in this turn.
  Seal(commons_->dispatched);
  outflow_.FallBehind(commons_->dispatched);
}

void ServedFeed::ReviewHolds() {
  if (!pending_.empty()) Schedule();
  for (auto& [id, entry] : subscriptions_) {
    if (entry.since == Revision() || ended_.contains(id)) continue;
    if (entry.hold->state() == Hold::State::kLost) {
      Fail(Error(Code::kAborted, "holdfast: the upstream lost a subscription"));
    } else if (std::exchange(entry.compacted, entry.hold->compacted()) != entry.compacted) {
      Tell(id, entry.since, entry.compacted);
    }
  }
}

void ServedFeed::End(Entries::iterator entry) {
  Tell(entry->first, {}, {});
  if (entry->second.since == Revision()) return Erase(entry);
  entry->second.last = commons_->dispatched;
  ended_.insert(entry->first);
}

void ServedFeed::Erase(Entries::iterator found) {
  const Entry& entry = found->second;
  if (entry.since != Revision()) {
    outflow_.Remove(entry);
    auto& subscribers = commons_->subscribers[entry.range];
    subscribers.erase(entry.place);
    if (subscribers.empty()) commons_->subscribers.Erase(entry.range);
  }
  Refund(subscription_bytes_, Weight(entry.range));
  pending_.erase(found->first);
  ended_.erase(found->first);
  subscriptions_.erase(found);
}

void ServedFeed::Tell(std::uint64_t id, Revision since, Revision compacted) {
  notices_ += SubscribedNotice(id, since, compacted);
  Schedule();
}
}  // namespace holdfast::feed
