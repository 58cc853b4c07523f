#pragma once
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/watch/range_index.h"
#include "proxy/cache/record_set.h"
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
  // The records of `range` as of the feed's revision, if it is cached.
  std::optional<RecordSet::Snapshot> Read(const KeyRange& range);
  // Frees a snapshot's blocks, which may have no other owner, over the next turns.
  void Release(RecordSet::Blocks blocks);
  // Drops what Read would use for `range`, in which a record was found damaged.
  void DropDamaged(const KeyRange& range);
  // Whether a miss is a reason to cache its range.
  enum class Demand : std::uint8_t { kNone, kIfOften, kAtOnce };
  // `caller` may read `range`, and had to go upstream for it.
  void NoteMiss(const KeyRange& range, const CallerPtr& caller, Demand demand);
  // Each watch is added and removed once.
  void AddWatch(const KeyRange& range, const CallerPtr& caller);
  void RemoveWatch(const KeyRange& range);

  void Apply(const RecordPtr& change);
  // After subscriptions have changed, and before any further Apply or Read.
  void Review();
  void Turn();

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  // The bytes of all records that have left the mirror. A snapshot may still hold them.
  [[nodiscard]] std::uint64_t removed_bytes() const { return removed_bytes_; }
  [[nodiscard]] std::size_t ranges() const { return by_age_.size(); }
  [[nodiscard]] std::uint64_t evictions() const { return evictions_; }

 private:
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
    // How far that page has been read, and what was found in it.
    std::size_t page_read = 0;
    RecordPtr last_read;
    bool more = false;
    Revision ready_at;
    RecordSet records;
    // Until it is ready, deletions are kept, so that an older page cannot bring a key back.
    RecordSet deletions;
    std::ptrdiff_t deletion_bytes = 0;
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
  // Each record that it reads takes from the turn's `budget`.
  Status Load(CachedRange& cached, std::ptrdiff_t& budget);
  Status ReadPage(CachedRange& cached, std::ptrdiff_t& budget);
  void AskPage(CachedRange& cached, std::string from);
  void Put(CachedRange& cached, const RecordPtr& record);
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
  std::uint64_t removed_bytes_ = 0;
  RecordSet::Blocks released_;
  std::uint64_t evictions_ = 0;
  Instant next_sweep_;
  Instant next_miss_reset_;
};
}  // namespace holdfast::proxy
