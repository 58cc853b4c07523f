#include "proxy/cache/range_cache.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/wire_scan.h"

namespace holdfast::proxy {
namespace {
// A range is read often if it misses this many times in one period.
constexpr std::uint8_t kOften = 3;
constexpr Duration kMissPeriod = 1min;
constexpr std::size_t kMaxMisses = 65536;
// Each costs the upstream a subscription. Watched ranges have theirs anyway.
constexpr std::size_t kMaxRanges = 16384;
constexpr std::size_t kMaxLoading = 16;
constexpr Duration kUnreadLimit = 10min;
constexpr Duration kCacheSweepPeriod = 1s;
// Most watches that wait for a lock are over by then.
constexpr Duration kWatchDelay = 100ms;
// Pauses before a range is tried again. They double each time.
constexpr Duration kFailurePause = 250ms;
constexpr Duration kEvictionPause = 5s;
constexpr Duration kLongestPause = 10min;

constexpr std::ptrdiff_t kRangeBytes = 1024;
// One turn loads records of this size, as SizeOf counts it, and frees at least this many.
constexpr std::ptrdiff_t kLoadedPerTurn = 256 << 10;
constexpr std::size_t kFreedPerTurn = 8192;

std::ptrdiff_t SizeOf(const Record& record) {
  constexpr std::ptrdiff_t kAllocatorAndIndex = 32;
  return std::ssize(record.encoded()) + std::ptrdiff_t{sizeof(Record)} + kAllocatorAndIndex;
}

std::size_t HashOf(const KeyRange& range) {
  const std::hash<std::string> hash;
  return hash(range.begin) * 31 + hash(range.end);
}
}  // namespace

RangeCache::RangeCache(const Env& env, UpstreamConnection& upstream, Callers& callers,
                       Subscriptions& subscriptions, Forwarder& forwarder)
    : env_(env),
      upstream_(upstream),
      callers_(callers),
      subscriptions_(subscriptions),
      forwarder_(forwarder) {
  for (const std::string& prefix : env.options.cache_prefixes) {
    FindOrAdd(KeyRange::WithPrefix(prefix)).pinned = true;
  }
}

RangeCache::CachedRange& RangeCache::FindOrAdd(const KeyRange& range) {
  CachedRange& cached = ranges_[range];
  cached.range = range;
  return cached;
}

RangeCache::CachedRange* RangeCache::FindReady(const KeyRange& range) {
  CachedRange* found = nullptr;
  ranges_.ForEachHolding(range.begin, [&](CachedRange& cached) {
    if (found == nullptr && cached.stage == Stage::kReady && cached.range.Covers(range)) {
      found = &cached;
    }
  });
  return found;
}

std::optional<RecordSet::Snapshot> RangeCache::Read(const KeyRange& range) {
  CachedRange* cached = FindReady(range);
  if (cached == nullptr) return std::nullopt;
  cached->read_at = env_.now();
  by_age_.splice(by_age_.end(), by_age_, cached->age);
  return cached->records.Read(range);
}

void RangeCache::Release(RecordSet::Blocks blocks) {
  for (auto& block : blocks) {
    if (block.use_count() == 1) released_.push_back(std::move(block));
  }
}

void RangeCache::DropDamaged(const KeyRange& range) {
  env_.log.Fault("a record was damaged in memory: dropping it from the mirror");
  if (CachedRange* cached = FindReady(range)) Unload(*cached);
}

void RangeCache::NoteMiss(const KeyRange& range, const CallerPtr& caller, Demand demand) {
  const Result<IdentityPtr> rights = callers_.Rights(*caller);
  bool coming = false;
  ranges_.ForEachHolding(range.begin, [&](CachedRange& cached) {
    if (!cached.range.Covers(range)) return;
    const bool wanted = cached.pinned || cached.watches > 0;
    if (wanted && MayRead(rights->get(), cached.range)) {
      cached.read_at = env_.now();
      Want(cached, caller, {});
    }
    coming = coming || cached.stage != Stage::kEmpty;
  });
  if (coming || demand == Demand::kNone || ranges_.size() >= kMaxRanges) return;
  if (misses_.size() >= kMaxMisses || env_.now() >= next_miss_reset_) {
    misses_.clear();
    next_miss_reset_ = env_.now() + kMissPeriod;
  }
  std::uint8_t& misses = misses_[HashOf(range)];
  // A scan of many keys must leave room for those that are read often.
  const bool at_once = demand == Demand::kAtOnce && ranges_.size() < kMaxRanges / 2;
  if (++misses < kOften && !at_once) return;
  misses = 0;
  CachedRange& cached = FindOrAdd(range);
  cached.read_at = env_.now();
  Want(cached, caller, {});
}

void RangeCache::AddWatch(const KeyRange& range, const CallerPtr& caller) {
  CachedRange& cached = FindOrAdd(range);
  ++cached.watches;
  Want(cached, caller, kWatchDelay);
}

void RangeCache::RemoveWatch(const KeyRange& range) {
  CachedRange& cached = *ranges_.Find(range);
  if (--cached.watches > 0 || cached.pinned || cached.read_at != Instant()) return;
  Unload(cached);
  ranges_.Erase(range);
}

void RangeCache::Want(CachedRange& cached, const CallerPtr& requester, Duration delay) {
  if (cached.stage != Stage::kEmpty || env_.now() < cached.not_before) return;
  if (env_.options.cache_bytes == 0) return;
  cached.stage = Stage::kQueued;
  cached.requester = requester;
  cached.not_before = env_.now() + delay;
  // Those with a delay all have the same, so this keeps the queue in order of time.
  cached.work = queued_.insert(delay == Duration{} ? queued_.begin() : queued_.end(), &cached);
}

void RangeCache::Begin(CachedRange& cached) {
  if (!cached.pinned && FindReady(cached.range) != nullptr) return Unload(cached);
  Result<SubscriptionPtr> subscription = subscriptions_.Subscribe(
      cached.range, /*previous=*/false, cached.requester, /*optional=*/true);
  if (!subscription.ok()) return BackOff(cached, kEvictionPause);
  cached.subscription = std::move(*subscription);
  cached.stage = Stage::kSubscribing;
  loading_.splice(loading_.end(), queued_, cached.work);
  // One that is only watched may use what room is free, but takes none from those that are read.
  cached.age =
      by_age_.insert(cached.read_at == Instant() ? by_age_.begin() : by_age_.end(), &cached);
  Account(cached, kRangeBytes + 4 * std::ssize(cached.range.begin));
}

// Changes are applied from before the first page is asked for, and a page fills in only the keys
// that no change has touched. So pages may be of any later revision, and the copy is right once
// the feed has come as far as the newest of them.
Status RangeCache::Load(CachedRange& cached, std::ptrdiff_t& budget) {
  if (cached.stage == Stage::kSubscribing) {
    if (cached.subscription->state() != Subscription::State::kLive) return {};
    cached.since = cached.subscription->since();
    if (upstream_.header().revision + 1 < cached.since) return {};
    cached.stage = Stage::kFilling;
    AskPage(cached, cached.range.begin);
  }
  if (cached.stage == Stage::kFilling) {
    if (!cached.page->done()) return {};
    HOLDFAST_TRY(ReadPage(cached, budget));
    if (cached.page) return {};
    cached.stage = Stage::kSettling;
    upstream_.Await(cached.ready_at);
  }
  if (upstream_.header().revision < cached.ready_at) return {};
  Account(cached, -std::exchange(cached.deletion_bytes, 0));
  Release(cached.deletions.TakeBlocks());
  cached.stage = Stage::kReady;
  loading_.erase(cached.work);
  return {};
}

// Leaves `page` set if there is more to read, in this one or the next.
Status RangeCache::ReadPage(CachedRange& cached, std::ptrdiff_t& budget) {
  using holdfastpb::FetchResponse;
  HOLDFAST_TRY(cached.page->status());
  const std::string_view page = cached.page->answer();
  ByteReader reader(page.substr(cached.page_read));
  while (!reader.empty() && budget > 0) {
    const std::uint64_t tag = reader.Varint();
    if ((tag & 7) == 0) {
      const bool set = reader.Varint() != 0;
      if (tag >> 3 == FetchResponse::kMoreFieldNumber) cached.more = set;
      continue;
    }
    if ((tag & 7) != 2) return errors::kMalformed;
    const std::string_view field = reader.Sized();
    if (tag >> 3 == FetchResponse::kHeaderFieldNumber) {
      const std::uint64_t revision =
          wire::FindNumber(field, etcdserverpb::ResponseHeader::kRevisionFieldNumber);
      cached.ready_at = std::max(cached.ready_at, Revision(static_cast<std::int64_t>(revision)));
    }
    if (tag >> 3 != FetchResponse::kChangesFieldNumber) continue;
    const RecordPtr& record = cached.last_read =
        Record::Decode(wire::FindField(field, holdfastpb::FeedChange::kRecordFieldNumber));
    if (!record || !cached.range.Contains(record->key())) return errors::kMalformed;
    budget -= SizeOf(*record);
    const std::string_view key = record->key();
    if (cached.records.Find(key) == nullptr && cached.deletions.Find(key) == nullptr) {
      Put(cached, record);
    }
  }
  if (!reader.ok()) return errors::kMalformed;
  cached.page_read = page.size() - reader.rest().size();
  if (!reader.empty()) {
    env_.wake();
  } else if (cached.more && cached.last_read) {
    AskPage(cached, std::string(cached.last_read->key()) + '\0');
  } else {
    cached.page.reset();
    cached.last_read.reset();
  }
  return {};
}

void RangeCache::AskPage(CachedRange& cached, std::string from) {
  cached.page_read = 0;
  cached.last_read.reset();
  cached.more = false;
  holdfastpb::FetchRequest request;
  feed::ToWire(KeyRange{std::move(from), cached.range.end}, *request.mutable_range());
  cached.page =
      env_.NewCall(Method::kFetch, cached.requester->credentials, request.SerializeAsString());
  forwarder_.Forward(cached.page, /*large=*/!cached.range.single());
}

void RangeCache::Apply(const RecordPtr& change) {
  ranges_.ForEachHolding(change->key(), [&](CachedRange& cached) {
    if (cached.stage >= Stage::kFilling) Put(cached, change);
  });
}

void RangeCache::Put(CachedRange& cached, const RecordPtr& record) {
  const bool deleted = record->deleted();
  const RecordPtr old = deleted ? cached.records.Erase(record->key()) : cached.records.Put(record);
  if (old) {
    Account(cached, -SizeOf(*old));
    removed_bytes_ += static_cast<std::uint64_t>(SizeOf(*old));
  }
  if (deleted && (cached.stage == Stage::kReady || cached.deletions.Put(record))) return;
  if (deleted) cached.deletion_bytes += SizeOf(*record);
  Account(cached, SizeOf(*record));
}

void RangeCache::Account(CachedRange& cached, std::ptrdiff_t bytes) {
  cached.bytes += static_cast<std::size_t>(bytes);
  bytes_ += static_cast<std::size_t>(bytes);
}

void RangeCache::Review() {
  for (auto next = by_age_.begin(); next != by_age_.end();) {
    CachedRange& cached = **next++;
    if (cached.subscription->state() == Subscription::State::kLost) {
      Unload(cached);
    } else if (cached.stage >= Stage::kFilling && cached.since != cached.subscription->since()) {
      const CallerPtr requester = cached.requester;
      Unload(cached);
      Want(cached, requester, {});
    }
  }
}

void RangeCache::Unload(CachedRange& cached) {
  if (cached.stage == Stage::kQueued) {
    queued_.erase(cached.work);
  } else if (cached.stage != Stage::kEmpty) {
    if (cached.stage != Stage::kReady) loading_.erase(cached.work);
    by_age_.erase(cached.age);
  }
  if (cached.page) std::exchange(cached.page, nullptr)->Cancel();
  removed_bytes_ += cached.bytes;
  bytes_ -= std::exchange(cached.bytes, 0);
  Release(cached.records.TakeBlocks());
  Release(cached.deletions.TakeBlocks());
  cached.deletion_bytes = 0;
  cached.last_read.reset();
  cached.subscription.reset();
  cached.requester.reset();
  cached.ready_at = {};
  cached.not_before = {};
  cached.stage = Stage::kEmpty;
}

void RangeCache::BackOff(CachedRange& cached, Duration first_pause) {
  Unload(cached);
  cached.not_before = env_.Jittered(Doubled(first_pause, cached.failures++, kLongestPause));
}

void RangeCache::Evict() {
  const std::size_t budget = env_.options.cache_bytes;
  // A range that may never fit must not push out all the others while it tries.
  for (auto next = loading_.begin(); next != loading_.end();) {
    CachedRange& cached = **next++;
    if (cached.bytes <= (cached.pinned ? budget : budget / 2)) continue;
    if (cached.pinned) {
      env_.log.Warn("--cache-bytes is too small for the " + DescribeKeys(cached.range));
    }
    ++evictions_;
    BackOff(cached, kEvictionPause);
  }
  while (bytes_ > budget) {
    const auto unpinned = std::ranges::find(by_age_, false, &CachedRange::pinned);
    ++evictions_;
    BackOff(unpinned == by_age_.end() ? *by_age_.front() : **unpinned, kEvictionPause);
  }
}

// Null while its rights are unknown. With none, a named prefix waits for a client who may read it.
CallerPtr RangeCache::OwnCaller() {
  if (env_.options.token.empty() && callers_.everybody() == nullptr) return nullptr;
  // A refused token is tried again, but seldom, as each try is an entry in the audit log.
  if (!own_ || env_.now() >= own_->used + kMissPeriod) {
    Result<CallerPtr> found = callers_.Find(env_.own);
    if (!found.ok()) return nullptr;
    own_ = std::move(*found);
  }
  if (callers_.Identify(*own_)) return own_;
  next_sweep_ = env_.now();  // The upstream's answer wakes the proxy.
  return nullptr;
}

void RangeCache::Sweep() {
  next_sweep_ = env_.now() + kCacheSweepPeriod;
  std::vector<CachedRange*> unwanted;
  ranges_.ForEach([&](CachedRange& cached) {
    if (cached.pinned && cached.stage == Stage::kEmpty && env_.now() >= cached.not_before) {
      const CallerPtr own = OwnCaller();
      if (!own) return;
      const Result<IdentityPtr> rights = callers_.Rights(*own);
      if (rights.ok() && MayRead(rights->get(), cached.range)) Want(cached, own, {});
    }
    if (cached.pinned || cached.watches > 0) return;
    if (cached.stage == Stage::kEmpty ? env_.now() >= cached.not_before + kMissPeriod
                                      : env_.now() >= cached.read_at + kUnreadLimit) {
      unwanted.push_back(&cached);
    }
  });
  for (CachedRange* cached : unwanted) {
    Unload(*cached);
    ranges_.Erase(cached->range);
  }
}

void RangeCache::Turn() {
  // What is dropped while the upstream is away could not be fetched again.
  if (upstream_.feed() != nullptr) {
    if (upstream_.healthy() && env_.now() >= next_sweep_) Sweep();
    while (!queued_.empty() && loading_.size() < kMaxLoading &&
           env_.clock.Reached(queued_.front()->not_before)) {
      Begin(*queued_.front());
    }
  }
  const std::size_t loading = loading_.size();
  std::ptrdiff_t budget = kLoadedPerTurn;
  for (auto next = loading_.begin(); next != loading_.end();) {
    CachedRange& cached = **next++;
    if (!Load(cached, budget).ok()) BackOff(cached, kFailurePause);
  }
  Evict();
  for (std::size_t freed = 0; !released_.empty() && freed < kFreedPerTurn; released_.pop_back()) {
    freed += released_.back()->size();
  }
  if (!released_.empty() || (loading_.size() < loading && !queued_.empty())) env_.wake();
}
}  // namespace holdfast::proxy
