#pragma once
#include <absl/container/btree_set.h>

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/state/mvcc/range_answer.h"
#include "core/watch/range_index.h"
#include "proxy/forwarder.h"
#include "proxy/subscriptions.h"

namespace holdfast::proxy {
// Copies of the ranges that are watched, read often or named by --cache-prefix, kept current by
// the feed. Over the budget, those read longest ago go first, and the named ones last. Keys are the
// store's own. It checks no rights, so its users must.
class Mirror {
 public:
  Mirror(Context& context, Uplink& uplink, Callers& callers, Subscriptions& subscriptions,
         Forwarder& forwarder);
  ~Mirror();

  [[nodiscard]] bool Has(const KeyRange& range) { return FindReady(range) != nullptr; }
  // Appends the answer to `query` over `range` as of the feed's revision, if it Has it.
  bool Answer(const RangeQuery& query, const KeyRange& range, std::size_t hidden, std::string& out);
  // `caller` may read `range`, and had to go upstream for it. With `whole`, it wanted all of it.
  void NoteMiss(const KeyRange& range, const CallerPtr& caller, bool whole);
  // Each watch is added and removed once.
  void AddWatch(const KeyRange& range, const CallerPtr& caller);
  void RemoveWatch(const KeyRange& range);

  void Apply(const RecordPtr& change);
  // After subscriptions have changed, and before any further Apply or Answer.
  void Review();
  void Turn();

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t ranges() const { return by_age_.size(); }
  [[nodiscard]] std::uint64_t evictions() const { return evictions_; }

 private:
  struct ByKey {
    using is_transparent = void;
    static std::string_view Key(const RecordPtr& record) { return record->key(); }
    static std::string_view Key(std::string_view key) { return key; }
    template <typename Left, typename Right>
    bool operator()(const Left& left, const Right& right) const {
      return Key(left) < Key(right);
    }
  };
  enum class Stage : std::uint8_t { kEmpty, kQueued, kSubscribing, kFilling, kSettling, kReady };
  struct Region {
    KeyRange range;
    Stage stage = Stage::kEmpty;
    bool pinned = false;
    std::size_t watches = 0;
    CallerPtr sponsor;
    SubscriptionPtr subscription;
    Revision since;  // The subscription's, when the fill began.
    std::shared_ptr<feed::Query> page;
    Revision ready_at;
    // Until it is ready, deletions stay too, so that an older page cannot bring a key back.
    absl::btree_set<RecordPtr, ByKey> records;
    std::size_t bytes = 0;
    Instant read_at;
    Instant not_before;
    int setbacks = 0;
    std::list<Region*>::iterator age;   // In by_age_, from kSubscribing on.
    std::list<Region*>::iterator work;  // In queued_ or loading_, as the stage says.
  };

  Region* FindReady(const KeyRange& range);
  Region& RegionFor(const KeyRange& range);
  void Want(Region& region, const CallerPtr& sponsor, Duration delay);
  void Begin(Region& region);
  Status Load(Region& region);
  void AskPage(Region& region, std::string from);
  void Put(Region& region, const RecordPtr& record, bool replace);
  void Account(Region& region, std::ptrdiff_t bytes);
  void Empty(Region& region);
  void Shun(Region& region, Duration first_pause);
  void Evict();
  CallerPtr OwnCaller();
  void Sweep();

  Context& context_;
  Uplink& uplink_;
  Callers& callers_;
  Subscriptions& subscriptions_;
  Forwarder& forwarder_;
  RangeIndex<Region> regions_;
  std::list<Region*> by_age_;
  std::list<Region*> queued_;
  std::list<Region*> loading_;
  std::unordered_map<std::size_t, std::uint8_t> misses_;  // By a range's hash. Never iterated.
  CallerPtr own_;
  std::size_t bytes_ = 0;
  std::uint64_t evictions_ = 0;
  Instant next_sweep_;
  Instant next_cooling_;
};
}  // namespace holdfast::proxy
