#pragma once
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "core/feed/host.h"
#include "core/watch/watch_hub.h"
#include "proxy/upstream/callers.h"

namespace holdfast::proxy {
// The latest changes that the feed has brought, in a fixed budget. It is whole for a range only
// from where that range's Subscription says, and never calls anything compacted.
class RecentHistory : public History {
 public:
  [[nodiscard]] Revision revision() const override { return revision_; }
  [[nodiscard]] Revision compacted() const override { return {}; }
  void ReadNew(Revision from, std::vector<Change>& out,
               std::vector<KeyRange>& left_out) const override;
  // It always reads whole revisions, as the feed brings none that is very large.
  std::optional<HistoryCursor> Read(std::span<const KeyRange> ranges, const HistoryCursor& from,
                                    std::size_t enough, std::vector<Change>& out,
                                    std::int64_t& budget) const override;

  // `changes` are in order, and after revision().
  void Append(std::vector<HistoryPage::Entry> changes, Revision through);
  [[nodiscard]] bool over_budget() const;
  // Drops what is over the budget. Dispatch first.
  void Trim();
  // Nothing from this revision on has been dropped.
  [[nodiscard]] Revision oldest() const { return oldest_; }

 private:
  std::deque<HistoryPage::Entry> changes_;
  std::size_t bytes_ = 0;
  Revision revision_;
  Revision oldest_;
};

// Fails unless they are well formed, in order, and within (after, through].
Result<std::vector<HistoryPage::Entry>> DecodeChanges(
    const google::protobuf::RepeatedPtrField<holdfastpb::FeedChange>& changes, Revision after,
    Revision through);

class Subscriptions;

// The feed brings a range's changes for as long as anybody holds this.
class Subscription final : public feed::RangeSubscription {
 public:
  Subscription(Subscriptions& owner, std::uint64_t id, KeyRange range, bool previous,
               CallerPtr requester);
  ~Subscription() override;

  [[nodiscard]] State state() const override { return state_; }
  [[nodiscard]] Revision oldest() const override;
  [[nodiscard]] Revision compacted() const override { return compacted_; }
  // It moves when a new feed could not go on from where the last one stopped.
  [[nodiscard]] Revision since() const { return since_; }

 private:
  friend class Subscriptions;

  Subscriptions& owner_;
  std::uint64_t id_;
  KeyRange range_;
  bool previous_;
  CallerPtr requester_;  // Whose rights it was last asked for under.
  std::shared_ptr<Usage> charged_usage_ = requester_->usage;
  State state_ = State::kPending;
  Revision since_;
  Revision compacted_;
};

using SubscriptionPtr = std::shared_ptr<const Subscription>;

// One subscription for each range, however many watch or cache it. It outlives them all.
class Subscriptions {
 public:
  Subscriptions(UpstreamConnection& upstream, Callers& callers)
      : upstream_(upstream), callers_(callers) {}

  // `requester` may read the range. Fails if there are too many, or the range's keys are too long.
  // An `optional` one, such as the cache's, leaves half of the room to watches.
  Result<SubscriptionPtr> Subscribe(const KeyRange& range, bool previous,
                                    const CallerPtr& requester, bool optional = false);

  void OnOpening(feed::FeedClient& client);
  // Returns whether one was lost.
  bool OnNotices(const holdfastpb::FeedDown& down, bool first);
  void OnReset();
  void Turn();

  RecentHistory& history() { return history_; }
  // Whether some live subscription has not begun yet, so that its changes are being missed.
  [[nodiscard]] bool in_gap() const { return history_.revision() + 1 < latest_start_; }
  [[nodiscard]] std::size_t size() const { return by_id_.size(); }

 private:
  friend class Subscription;
  using Key = std::pair<KeyRange, bool>;

  void Send(const Subscription& subscription, feed::FeedClient& client);
  void Lose(Subscription& subscription);

  UpstreamConnection& upstream_;
  Callers& callers_;
  RecentHistory history_;
  std::map<Key, std::weak_ptr<Subscription>> by_key_;
  std::map<std::uint64_t, Subscription*> by_id_;  // Like by_key_, without the lost ones.
  std::set<std::uint64_t> unsent_;
  std::vector<std::uint64_t> dropped_;
  std::size_t bytes_ = 0;
  std::uint64_t last_id_ = 0;
  Revision latest_start_;
};
}  // namespace holdfast::proxy
