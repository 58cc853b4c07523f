#include "core/feed/feed_sender.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/feed/protocol.h"

namespace holdfast::feed {
namespace {
// A message is cut at the first end of a revision beyond this.
constexpr std::size_t kDownMessageBytes = 256 << 10;
constexpr std::size_t kSliceChanges = 4096;
}  // namespace

std::string SubscribedNotice(std::uint64_t id, Revision since, Revision compacted) {
  holdfastpb::FeedDown down;
  holdfastpb::FeedSubscribed& out = *down.add_subscribed();
  out.set_id(id);
  out.set_since(Raw(since));
  out.set_compacted_revision(Raw(compacted));
  return down.SerializeAsString();
}

void FeedSender::Start(Revision position) {
  behind_ = true;
  position_ = position;
}

void FeedSender::Add(Subscription& subscription) {
  subscriptions_[subscription.range].push_back(&subscription);
}

void FeedSender::Remove(const Subscription& subscription) {
  auto& same_range = subscriptions_[subscription.range];
  std::erase(same_range, &subscription);
  if (same_range.empty()) subscriptions_.Erase(subscription.range);
}

void FeedSender::Offer(const Change& change) {
  if (behind_) return;
  const Revision revision = change.record->mod_revision();
  if (changes_.size() >= kDownMessageBytes && revision != last_taken_)
    return FallBehind(revision - 1);
  Take(change);
}

void FeedSender::FallBehind(Revision dispatched) {
  if (!behind_) Start(dispatched);
}

void FeedSender::Take(const Change& change) {
  const Revision revision = change.record->mod_revision();
  bool wanted = false;
  bool previous = false;
  subscriptions_.ForEachHolding(change.record->key(), [&](const auto& same_range) {
    for (const Subscription* subscription : same_range) {
      if (revision < subscription->since || revision > subscription->last) continue;
      wanted = true;
      previous = previous || subscription->previous;
    }
  });
  if (!wanted) return;
  AppendChange(changes_, holdfastpb::FeedDown::kChangesFieldNumber, *change.record,
               previous ? change.previous : nullptr);
  last_taken_ = revision;
}

void FeedSender::QueueNotices(Revision revision, std::string notices) {
  queued_bytes_ += notices.size() + sizeof(QueuedNotices);
  queue_.push_back({revision, std::move(notices)});
}

// One tenant's compaction must not end the feed that all of them share.
void FeedSender::EndLost(std::set<std::uint64_t>& ended) {
  std::string notices;
  subscriptions_.ForEach([&](const auto& same_range) {
    for (Subscription* subscription : same_range) {
      const Revision needed = std::max(position_ + 1, subscription->since);
      if (needed > subscription->last || needed >= subscription->source->oldest()) continue;
      subscription->last = position_;
      ended.insert(subscription->id);
      notices += SubscribedNotice(subscription->id, {}, {});
    }
  });
  if (notices.empty()) return;
  // These notices go first, as the proxy must hear of it before the revision moves on.
  queued_bytes_ += notices.size() + sizeof(QueuedNotices);
  queue_.push_front({position_, std::move(notices)});
}

Status FeedSender::Read(Revision through, std::int64_t& budget) {
  Revision from = through + 1;
  subscriptions_.ForEach([&](const auto& same_range) {
    for (const Subscription* subscription : same_range) {
      const Revision needed = std::max(position_ + 1, subscription->since);
      if (needed > std::min(through, subscription->last)) continue;
      from = std::min(from, needed);
    }
  });
  std::vector<Change> changes;
  Revision next = from > through ? from : history_.Read(from, kSliceChanges, changes);
  if (next == from && from <= through) return errors::kCorrupt;
  for (const Change& change : changes) {
    const Revision revision = change.record->mod_revision();
    if (revision > through || (changes_.size() >= kDownMessageBytes && revision != last_taken_)) {
      next = revision;
      break;
    }
    Take(change);
  }
  budget -= std::ssize(changes) + static_cast<std::int64_t>(subscriptions_.size());
  position_ = std::min(next - 1, through);
  return {};
}

Status FeedSender::Flush(std::int64_t& budget, std::set<std::uint64_t>& ended) {
  // Notices wait for particular revisions, so from here on it goes by position.
  FallBehind(history_.revision());
  if (position_ < history_.revision() && call_.HasRoom()) EndLost(ended);
  while (call_.HasRoom() && !call_.done()) {
    const Revision goal = queue_.empty() ? history_.revision() : queue_.front().after;
    if (position_ < goal && changes_.size() < kDownMessageBytes) {
      if (budget <= 0) break;
      HOLDFAST_TRY(Read(goal, budget));
    } else if (queue_.empty() && changes_.empty()) {
      break;
    }
    std::string message = std::exchange(changes_, {});
    wire::AppendNumber(message, holdfastpb::FeedDown::kRevisionFieldNumber, Raw(position_));
    if (!queue_.empty() && position_ >= goal) {
      message += queue_.front().notices;
      queued_bytes_ -= queue_.front().notices.size() + sizeof(QueuedNotices);
      queue_.pop_front();
    }
    call_.Send(message);
  }
  behind_ = position_ < history_.revision() || !queue_.empty() || !changes_.empty();
  return {};
}
}  // namespace holdfast::feed
