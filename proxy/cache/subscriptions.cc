#include "proxy/cache/subscriptions.h"

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kHistoryBytes = 8 << 20;

std::size_t SizeOf(const HistoryPage::Entry& change) {
  const auto size = [](const RecordPtr& record) {
    return record ? sizeof(Record) + record->encoded().size() : 0;
  };
  return sizeof change + size(change.record) + size(change.previous);
}

Revision RevisionOf(const HistoryPage::Entry& change) { return change.record->mod_revision(); }
}  // namespace

void RecentHistory::ReadNew(Revision from, std::vector<Change>& out,
                            std::vector<KeyRange>& /*left_out*/) const {
  for (auto it = std::ranges::lower_bound(changes_, from, {}, RevisionOf); it != changes_.end();
       ++it) {
    out.push_back({it->record.get(), it->previous.get()});
  }
}

std::optional<HistoryCursor> RecentHistory::Read(std::span<const KeyRange> ranges,
                                                 const HistoryCursor& from, std::size_t enough,
                                                 std::vector<Change>& out,
                                                 std::int64_t& budget) const {
  if (!from.after.empty()) return std::nullopt;
  const auto first = std::ranges::lower_bound(changes_, from.revision, {}, RevisionOf);
  for (auto it = first; it != changes_.end(); ++it, --budget) {
    const bool full = static_cast<std::size_t>(it - first) >= enough;
    if (full && RevisionOf(*it) != RevisionOf(*std::prev(it)))
      return HistoryCursor{RevisionOf(*it)};
    if (AnyContains(ranges, it->record->key()))
      out.push_back({it->record.get(), it->previous.get()});
  }
  return HistoryCursor{revision_ + 1};
}

void RecentHistory::Append(std::vector<HistoryPage::Entry> changes, Revision through) {
  for (HistoryPage::Entry& change : changes) {
    bytes_ += SizeOf(change);
    changes_.push_back(std::move(change));
  }
  revision_ = through;
}

bool RecentHistory::over_budget() const { return bytes_ > kHistoryBytes; }

void RecentHistory::Trim() {
  // Some way below the budget, so that watches are not dispatched for every message.
  while (!changes_.empty() &&
         (bytes_ > kHistoryBytes * 7 / 8 || RevisionOf(changes_.front()) < oldest_)) {
    oldest_ = RevisionOf(changes_.front()) + 1;
    bytes_ -= SizeOf(changes_.front());
    changes_.pop_front();
  }
}

Result<std::vector<HistoryPage::Entry>> DecodeChanges(
    const google::protobuf::RepeatedPtrField<holdfastpb::FeedChange>& changes, Revision after,
    Revision through) {
  std::vector<HistoryPage::Entry> decoded;
  decoded.reserve(static_cast<std::size_t>(changes.size()));
  Revision least = after + 1;
  for (const holdfastpb::FeedChange& change : changes) {
    RecordPtr record = Record::Decode(change.record());
    RecordPtr previous = change.previous().empty() ? nullptr : Record::Decode(change.previous());
    if (!record || record->mod_revision() < least || record->mod_revision() > through ||
        (!change.previous().empty() && (!previous || previous->key() != record->key()))) {
      return Error(Code::kInternal, "holdfast: the upstream sent a malformed change");
    }
    least = record->mod_revision();
    decoded.push_back({std::move(record), std::move(previous)});
  }
  return decoded;
}

Subscription::Subscription(Subscriptions& owner, std::uint64_t id, KeyRange range, bool previous,
                           CallerPtr requester)
    : owner_(owner),
      id_(id),
      range_(std::move(range)),
      previous_(previous),
      requester_(std::move(requester)) {}

Subscription::~Subscription() {
  if (state_ == State::kLost) return;
  if (!owner_.unsent_.contains(id_)) owner_.dropped_.push_back(id_);
  owner_.Lose(*this);
}

Revision Subscription::oldest() const { return std::max(since_, owner_.history_.oldest()); }

Result<SubscriptionPtr> Subscriptions::Subscribe(const KeyRange& range, bool previous,
                                                 const CallerPtr& requester, bool optional) {
  Key key(range, previous);
  if (const auto it = by_key_.find(key); it != by_key_.end()) {
    const auto subscription = it->second.lock();
    if (subscription->state_ == Subscription::State::kLive) subscription->requester_ = requester;
    return SubscriptionPtr(subscription);
  }
  const std::size_t weight = feed::Weight(range);
  const std::size_t limit = upstream_.state().max_request_bytes();
  if (limit != 0 && weight > limit) return errors::kRequestTooLarge;
  const std::size_t room = feed::kMaxSubscriptionBytes / (optional ? 2 : 1);
  Usage& usage = *requester->usage;
  if (bytes_ + weight > room ||
      (usage.limited && usage.subscription_bytes + weight > room / Usage::kShare)) {
    return errors::kTooManyRequests.Because("the proxy watches too many different ranges");
  }
  bytes_ += weight;
  usage.subscription_bytes += weight;
  const auto subscription =
      std::make_shared<Subscription>(*this, ++last_id_, range, previous, requester);
  by_key_.emplace(std::move(key), subscription);
  by_id_.emplace(last_id_, subscription.get());
  unsent_.insert(last_id_);
  return SubscriptionPtr(subscription);
}

void Subscriptions::Lose(Subscription& subscription) {
  subscription.state_ = Subscription::State::kLost;
  bytes_ -= feed::Weight(subscription.range_);
  subscription.charged_usage_->subscription_bytes -= feed::Weight(subscription.range_);
  by_key_.erase({subscription.range_, subscription.previous_});
  by_id_.erase(subscription.id_);
  unsent_.erase(subscription.id_);
}

void Subscriptions::Send(const Subscription& subscription, feed::FeedClient& client) {
  holdfastpb::FeedSubscription& out =
      *client.Out(feed::Weight(subscription.range_)).add_subscribe();
  out.set_id(subscription.id_);
  feed::ToWire(subscription.range_, *out.mutable_range());
  out.set_previous(subscription.previous_);
  out.set_caller(subscription.requester_->id);
}

void Subscriptions::OnOpening(feed::FeedClient& client) {
  dropped_.clear();
  for (const auto& [id, subscription] : by_id_) {
    if (subscription->state_ == Subscription::State::kLive) {
      Send(*subscription, client);
    } else {
      unsent_.insert(id);
    }
  }
}

bool Subscriptions::OnNotices(const holdfastpb::FeedDown& down, bool first) {
  bool lost = false;
  for (const holdfastpb::FeedSubscribed& notice : down.subscribed()) {
    const auto it = by_id_.find(notice.id());
    if (it == by_id_.end()) continue;
    Subscription& subscription = *it->second;
    const Revision since(std::max(notice.since(), notice.resumes_at()));
    if (since == Revision()) {
      Lose(subscription);
      lost = true;
      continue;
    }
    // A new feed that starts right after the last one's end leaves the subscription as it was.
    const bool starts = subscription.state_ == Subscription::State::kPending;
    if (starts || notice.resumes_at() != 0 || (first && since > history_.revision() + 1)) {
      subscription.since_ = std::max(subscription.since_, since);
      latest_start_ = std::max(latest_start_, since);
    }
    subscription.state_ = Subscription::State::kLive;
    subscription.compacted_ =
        std::max(subscription.compacted_, Revision(notice.compacted_revision()));
  }
  return lost;
}

void Subscriptions::OnReset() {
  while (!by_id_.empty()) Lose(*by_id_.begin()->second);
  history_ = RecentHistory();
  latest_start_ = {};
}

void Subscriptions::Turn() {
  feed::FeedClient* client = upstream_.feed();
  if (client == nullptr) return;
  for (const std::uint64_t id : dropped_) client->Out(0).add_unsubscribe(id);
  dropped_.clear();
  std::erase_if(unsent_, [&](std::uint64_t id) {
    const Subscription& subscription = *by_id_.at(id);
    if (!callers_.Identify(*subscription.requester_)) return false;
    Send(subscription, *client);
    return true;
  });
}
}  // namespace holdfast::proxy
