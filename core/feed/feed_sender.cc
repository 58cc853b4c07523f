#include "core/feed/feed_sender.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/feed/protocol.h"

namespace holdfast::feed {
namespace {
// A message is cut at the first end of a revision beyond this.
constexpr std::size_t kDownMessageBytes = 256 << 10;
// A revision with more of a feed's changes than this, or more KiB, is left for the proxy to fetch.
constexpr std::size_t kSliceChanges = 8192;
constexpr std::size_t kBytesPerChange = 128;  // In the budget.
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

void FeedSender::Offer(const Change& change, std::int64_t& budget) {
  if (behind_) return;
  const Revision revision = change.record->mod_revision();
  if ((changes_.size() >= kDownMessageBytes || budget <= 0) && revision != last_taken_)
    return FallBehind(revision - 1);
  budget += std::ssize(changes_);
  Take(change);
  budget -= std::ssize(changes_);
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
  QueueFirst(std::move(notices));
}

// The proxy must hear of these before the revision moves on.
void FeedSender::QueueFirst(std::string notices) {
  if (notices.empty()) return;
  queued_bytes_ += notices.size() + sizeof(QueuedNotices);
  queue_.push_front({position_, std::move(notices)});
}

// Waiting for that revision, or sending it, would hold up all that the proxy's other callers do.
void FeedSender::SkipNextRevision(std::int64_t& budget) {
  const HistoryCursor from{position_ + 1};
  holdfastpb::FeedDown down;
  subscriptions_.ForEach([&](const auto& same_range) {
    std::vector<Change> first;
    const auto next = history_.Read({&same_range.front()->range, 1}, from, 1, first, budget);
    const bool changed = !next || next->revision == from.revision ||
                         (!first.empty() && first[0].record->mod_revision() == from.revision);
    for (Subscription* subscription : same_range) {
      if (!changed || from.revision < subscription->since || from.revision > subscription->last)
        continue;
      subscription->since = from.revision + 1;
      holdfastpb::FeedSubscribed& notice = *down.add_subscribed();
      notice.set_id(subscription->id);
      notice.set_resumes_at(Raw(subscription->since));
    }
  });
  QueueFirst(down.SerializeAsString());
}

Status FeedSender::Read(Revision through, std::int64_t& budget) {
  const HistoryCursor from{position_ + 1};
  std::vector<KeyRange> ranges;
  subscriptions_.ForEach([&](const auto& same_range) {
    for (const Subscription* subscription : same_range) {
      if (subscription->last < std::max(from.revision, subscription->since)) continue;
      const KeyRange& range = subscription->range;
      if (subscription->since > from.revision) {
        through = std::min(through, subscription->since - 1);
      } else if (ranges.empty() || !ranges.back().Contains(range.begin)) {
        ranges.push_back(range);
      } else if (!ranges.back().Covers(range)) {
        ranges.back().end = range.end;
      }
    }
  });
  budget -= static_cast<std::int64_t>(subscriptions_.size());
  std::vector<Change> changes;
  const std::optional<HistoryCursor> read =
      ranges.empty() ? HistoryCursor{through + 1}
                     : history_.Read(ranges, from, kSliceChanges, changes, budget);
  if (!read) return errors::kCorrupt;
  Revision next = read->revision;
  if (next == from.revision) {
    SkipNextRevision(budget);
    return {};
  }
  for (const Change& change : changes) {
    const Revision revision = change.record->mod_revision();
    if (revision > through || (changes_.size() >= kDownMessageBytes && revision != last_taken_)) {
      next = revision;
      break;
    }
    Take(change);
  }
  budget -= static_cast<std::int64_t>(changes_.size() / kBytesPerChange);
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
    if (!queue_.empty() && position_ >= queue_.front().after) {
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
