#pragma once
#include <absl/container/btree_set.h>

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/state/mvcc/range_answer.h"
#include "core/watch/range_index.h"
#include "proxy/cache/subscriptions.h"
#include "proxy/forward/forwarder.h"

namespace holdfast::proxy {
// Copies of the ranges that are watched, read often or named by --cache-prefix, kept current by
// the feed. Over the budget, those read longest ago go first, and the named ones last. Keys are the
// store's own. It checks no rights, so its users must.
class RangeCache {
 public:
  RangeCache(const Env& env, UpstreamConnection& upstream, Callers& callers,
             Subscriptions& subscriptions, Forwarder& forwarder);

  [[nodiscard]] bool Has(const KeyRange& range) { return FindReady(range) != nullptr; }
  // Appends the answer to `query` over `range` as of the feed's revision, if it is cached.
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
  struct CachedRange {
    KeyRange range;
    Stage stage = Stage::kEmpty;
    bool pinned = false;
    std::size_t watches = 0;
    CallerPtr requester;
    SubscriptionPtr subscription;
    Revision since;  // The subscription's, when the fill began.
    std::shared_ptr<UnaryCall> page;
    Revision ready_at;
    // Until it is ready, deletions stay too, so that an older page cannot bring a key back.
    absl::btree_set<RecordPtr, ByKey> records;
    std::size_t bytes = 0;
    Instant read_at;
    Instant not_before;
    int failures = 0;
    std::list<CachedRange*>::iterator age;   // In by_age_, from kSubscribing on.
    std::list<CachedRange*>::iterator work;  // In queued_ or loading_, as the stage says.
  };

  CachedRange* FindReady(const KeyRange& range);
  CachedRange& FindOrAdd(const KeyRange& range);
  void Want(CachedRange& cached, const CallerPtr& requester, Duration delay);
  void Begin(CachedRange& cached);
  Status Load(CachedRange& cached);
  void AskPage(CachedRange& cached, std::string from);
  void Put(CachedRange& cached, const RecordPtr& record, bool replace);
  void Account(CachedRange& cached, std::ptrdiff_t bytes);
  void Unload(CachedRange& cached);
  void BackOff(CachedRange& cached, Duration first_pause);
  void Evict();
  CallerPtr OwnCaller();
  void Sweep();

  const Env& env_;
  UpstreamConnection& upstream_;
  Callers& callers_;
  Subscriptions& subscriptions_;
  Forwarder& forwarder_;
  RangeIndex<CachedRange> ranges_;
  std::list<CachedRange*> by_age_;
  std::list<CachedRange*> queued_;
  std::list<CachedRange*> loading_;
  std::unordered_map<std::size_t, std::uint8_t> misses_;  // By a range's hash. Never iterated.
  CallerPtr own_;
  std::size_t bytes_ = 0;
  std::uint64_t evictions_ = 0;
  Instant next_sweep_;
  Instant next_miss_reset_;
};
}  // namespace holdfast::proxy
