#pragma once
#include <cstdint>
#include <list>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/feed/host.h"
#include "core/watch/range_index.h"

namespace holdfast::feed {
struct Subscription {
  std::uint64_t id = 0;
  KeyRange range;
  bool previous = false;
  std::uint64_t caller = 0;
  std::shared_ptr<const RangeSubscription> source;
  // The revisions whose changes it gets. `since` is zero until it has started.
  Revision since;
  Revision last{INT64_MAX};
  Revision compacted;  // As the proxy was last told.
};

// The field of a FeedDown that tells of a subscription.
std::string SubscribedNotice(std::uint64_t id, Revision since, Revision compacted);

// What one feed sends: the changes that it subscribes to, with notices in their places among them.
class FeedSender {
 public:
  FeedSender(const History& history, Call& call) : history_(history), call_(call) {}

  // Changes go on from after `position`.
  void Start(Revision position);
  // Both must be given a subscription that has started.
  void Add(Subscription& subscription);
  void Remove(const Subscription& subscription);

  // Takes a change as it is dispatched, unless the feed is behind. It falls behind once `budget`,
  // which is in bytes, is spent.
  void Offer(const Change& change, std::int64_t& budget);
  // From now on it reads the history itself, from after `dispatched`, until it has caught up.
  void FallBehind(Revision dispatched);

  // Encoded fields of a FeedDown, to go after every change through `revision`.
  void QueueNotices(Revision revision, std::string notices);
  // Sends as far as there is room and `budget`, counted in changes read. Everything in the history
  // must have been dispatched. It ends a subscription whose changes the history no longer has,
  // and adds its id to `ended`. Fails if the history is damaged.
  Status Flush(std::int64_t& budget, std::set<std::uint64_t>& ended);

  [[nodiscard]] bool behind() const { return behind_; }
  [[nodiscard]] bool idle() const { return !behind_ && queue_.empty() && changes_.empty(); }
  [[nodiscard]] std::size_t queued_bytes() const { return queued_bytes_; }
  // Every change through this revision has been taken from the history.
  [[nodiscard]] Revision position() const { return behind_ ? position_ : history_.revision(); }

 private:
  struct QueuedNotices {
    Revision after;
    std::string notices;
  };

  void Take(const Change& change);
  void EndLost(std::set<std::uint64_t>& ended);
  void SkipNextRevision(std::int64_t& budget);
  void QueueFirst(std::string notices);
  Status Read(Revision through, std::int64_t& budget);

  const History& history_;
  Call& call_;
  RangeIndex<std::vector<Subscription*>> subscriptions_;
  bool behind_ = false;
  Revision position_;    // Only while behind.
  Revision last_taken_;  // The revision at the end of changes_.
  std::string changes_;
  std::list<QueuedNotices> queue_;
  std::size_t queued_bytes_ = 0;
};
}  // namespace holdfast::feed
