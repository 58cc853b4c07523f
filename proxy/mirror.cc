#include "proxy/mirror.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/parse.h"

namespace holdfast::proxy {
namespace {
// A range is read often if it misses this many times in one period.
constexpr std::uint8_t kOften = 3;
constexpr Duration kCoolingPeriod = 1min;
constexpr std::size_t kMaxMisses = 65536;
// Each costs the upstream a subscription. Watched ranges have theirs anyway.
constexpr std::size_t kMaxRegions = 16384;
constexpr std::size_t kMaxLoading = 16;
constexpr Duration kUnreadLimit = 10min;
constexpr Duration kMirrorSweepPeriod = 1s;
// Most watches that wait for a lock are over by then.
constexpr Duration kWatchDelay = 100ms;
// Pauses before a range is tried again. They double each time.
constexpr Duration kFailurePause = 250ms;
constexpr Duration kEvictionPause = 5s;
constexpr Duration kLongestPause = 10min;

constexpr std::ptrdiff_t kRegionBytes = 1024;

std::ptrdiff_t SizeOf(const Record& record) {
  constexpr std::ptrdiff_t kAllocatorAndIndex = 32;
  return std::ssize(record.encoded()) + std::ptrdiff_t{sizeof(Record)} + kAllocatorAndIndex;
}

std::size_t HashOf(const KeyRange& range) {
  const std::hash<std::string> hash;
  return hash(range.begin) * 31 + hash(range.end);
}
}  // namespace

Mirror::Mirror(Context& context, Uplink& uplink, Callers& callers, Subscriptions& subscriptions,
               Forwarder& forwarder)
    : context_(context),
      uplink_(uplink),
      callers_(callers),
      subscriptions_(subscriptions),
      forwarder_(forwarder) {
  for (const std::string& prefix : context.options.cache_prefixes) {
    RegionFor(KeyRange::WithPrefix(prefix)).pinned = true;
  }
}

Mirror::~Mirror() = default;

Mirror::Region& Mirror::RegionFor(const KeyRange& range) {
  Region& region = regions_[range];
  region.range = range;
  return region;
}

Mirror::Region* Mirror::FindReady(const KeyRange& range) {
  Region* found = nullptr;
  regions_.ForEachHolding(range.begin, [&](Region& region) {
    if (found == nullptr && region.stage == Stage::kReady && region.range.Covers(range)) {
      found = &region;
    }
  });
  return found;
}

bool Mirror::Answer(const RangeQuery& query, const KeyRange& range, std::size_t hidden,
                    std::string& out) {
  Region* region = FindReady(range);
  if (region == nullptr) return false;
  region->read_at = context_.now;
  by_age_.splice(by_age_.end(), by_age_, region->age);
  RangeAnswer answer(query, hidden);
  std::int64_t count = 0;
  for (auto it = region->records.lower_bound(std::string_view(range.begin));
       it != region->records.end() && range.Contains((*it)->key()); ++it, ++count) {
    if (!answer.wants_more()) continue;
    if (!(*it)->intact()) {
      context_.world.log.Fault("a record was damaged in memory: dropping it from the mirror");
      Empty(*region);
      return false;
    }
    answer.Add(**it, out);
  }
  answer.Finish(count, out);
  return true;
}

void Mirror::NoteMiss(const KeyRange& range, const CallerPtr& caller, bool whole) {
  const Result<IdentityPtr> rights = callers_.Rights(*caller);
  bool coming = false;
  regions_.ForEachHolding(range.begin, [&](Region& region) {
    if (!region.range.Covers(range)) return;
    const bool wanted = region.pinned || region.watches > 0;
    if (wanted && feed::MayRead(rights->get(), region.range)) {
      region.read_at = context_.now;
      Want(region, caller, {});
    }
    coming = coming || region.stage != Stage::kEmpty;
  });
  if (coming || !whole || regions_.size() >= kMaxRegions) return;
  if (misses_.size() >= kMaxMisses || context_.now >= next_cooling_) {
    misses_.clear();
    next_cooling_ = context_.now + kCoolingPeriod;
  }
  std::uint8_t& misses = misses_[HashOf(range)];
  if (++misses < kOften) return;
  misses = 0;
  Region& region = RegionFor(range);
  region.read_at = context_.now;
  Want(region, caller, {});
}

void Mirror::AddWatch(const KeyRange& range, const CallerPtr& caller) {
  Region& region = RegionFor(range);
  ++region.watches;
  Want(region, caller, kWatchDelay);
}

void Mirror::RemoveWatch(const KeyRange& range) {
  Region& region = *regions_.Find(range);
  if (--region.watches > 0 || region.pinned || region.read_at != Instant()) return;
  Empty(region);
  regions_.Erase(range);
}

void Mirror::Want(Region& region, const CallerPtr& sponsor, Duration delay) {
  if (region.stage != Stage::kEmpty || context_.now < region.not_before) return;
  if (context_.options.cache_bytes == 0) return;
  region.stage = Stage::kQueued;
  region.sponsor = sponsor;
  region.not_before = context_.now + delay;
  // Those with a delay all have the same, so this keeps the queue in order of time.
  region.work = queued_.insert(delay == Duration{} ? queued_.begin() : queued_.end(), &region);
}

void Mirror::Begin(Region& region) {
  if (!region.pinned && FindReady(region.range) != nullptr) return Empty(region);
  Result<SubscriptionPtr> subscription =
      subscriptions_.Subscribe(region.range, /*previous=*/false, region.sponsor, /*optional=*/true);
  if (!subscription.ok()) return Shun(region, kEvictionPause);
  region.subscription = std::move(*subscription);
  region.stage = Stage::kSubscribing;
  loading_.splice(loading_.end(), queued_, region.work);
  // One that is only watched may use what room is free, but takes none from those that are read.
  region.age =
      by_age_.insert(region.read_at == Instant() ? by_age_.begin() : by_age_.end(), &region);
  Account(region, kRegionBytes + 4 * std::ssize(region.range.begin));
}

// Changes are applied from before the first page is asked for, and a page fills in only the keys
// that no change has touched. So pages may be of any later revision, and the copy is right once
// the feed has come as far as the newest of them.
Status Mirror::Load(Region& region) {
  if (region.stage == Stage::kSubscribing) {
    if (region.subscription->state() != Subscription::State::kLive) return {};
    region.since = region.subscription->since();
    if (uplink_.header().revision + 1 < region.since) return {};
    region.stage = Stage::kFilling;
    AskPage(region, region.range.begin);
  }
  if (region.stage == Stage::kFilling) {
    if (!region.page->done()) return {};
    HOLDFAST_TRY(region.page->status());
    holdfastpb::FetchResponse page;
    HOLDFAST_TRY(ParseMessage(std::exchange(region.page, nullptr)->answer(), page));
    region.ready_at = std::max(region.ready_at, Revision(page.header().revision()));
    RecordPtr last;
    for (const holdfastpb::FeedChange& change : page.changes()) {
      last = Record::Decode(change.record());
      if (!last || !region.range.Contains(last->key())) return errors::kMalformed;
      Put(region, last, /*replace=*/false);
    }
    if (page.more() && last) {
      AskPage(region, std::string(last->key()) + '\0');
      return {};
    }
    region.stage = Stage::kSettling;
    uplink_.Await(region.ready_at);
  }
  if (uplink_.header().revision < region.ready_at) return {};
  absl::erase_if(region.records, [&](const RecordPtr& record) {
    if (record->deleted()) Account(region, -SizeOf(*record));
    return record->deleted();
  });
  region.stage = Stage::kReady;
  loading_.erase(region.work);
  return {};
}

void Mirror::AskPage(Region& region, std::string from) {
  holdfastpb::FetchRequest request;
  feed::ToWire(KeyRange{std::move(from), region.range.end}, *request.mutable_range());
  region.page =
      std::make_shared<feed::Query>(feed::InfoFor(Method::kFetch, region.sponsor->credentials),
                                    request.SerializeAsString(), context_.Waker());
  forwarder_.Forward(region.page, /*large=*/!region.range.single());
}

void Mirror::Apply(const RecordPtr& change) {
  regions_.ForEachHolding(change->key(), [&](Region& region) {
    if (region.stage >= Stage::kFilling) Put(region, change, /*replace=*/true);
  });
}

void Mirror::Put(Region& region, const RecordPtr& record, bool replace) {
  auto it = region.records.lower_bound(record->key());
  if (it != region.records.end() && (*it)->key() == record->key()) {
    if (!replace) return;
    Account(region, -SizeOf(**it));
    it = region.records.erase(it);
  }
  if (record->deleted() && region.stage == Stage::kReady) return;
  region.records.insert(it, record);
  Account(region, SizeOf(*record));
}

void Mirror::Account(Region& region, std::ptrdiff_t bytes) {
  region.bytes += static_cast<std::size_t>(bytes);
  bytes_ += static_cast<std::size_t>(bytes);
}

void Mirror::Review() {
  for (auto next = by_age_.begin(); next != by_age_.end();) {
    Region& region = **next++;
    if (region.subscription->state() == Subscription::State::kLost) {
      Empty(region);
    } else if (region.stage >= Stage::kFilling && region.since != region.subscription->since()) {
      const CallerPtr sponsor = region.sponsor;
      Empty(region);
      Want(region, sponsor, {});
    }
  }
}

void Mirror::Empty(Region& region) {
  if (region.stage == Stage::kQueued) {
    queued_.erase(region.work);
  } else if (region.stage != Stage::kEmpty) {
    if (region.stage != Stage::kReady) loading_.erase(region.work);
    by_age_.erase(region.age);
  }
  if (region.page) std::exchange(region.page, nullptr)->Cancel();
  bytes_ -= std::exchange(region.bytes, 0);
  region.records.clear();
  region.subscription.reset();
  region.sponsor.reset();
  region.ready_at = {};
  region.not_before = {};
  region.stage = Stage::kEmpty;
}

void Mirror::Shun(Region& region, Duration first_pause) {
  Empty(region);
  region.not_before = context_.Jittered(Doubled(first_pause, region.setbacks++, kLongestPause));
}

void Mirror::Evict() {
  const std::size_t budget = context_.options.cache_bytes;
  // A range that may never fit must not push out all the others while it tries.
  for (auto next = loading_.begin(); next != loading_.end();) {
    Region& region = **next++;
    if (region.bytes <= (region.pinned ? budget : budget / 2)) continue;
    if (region.pinned) {
      context_.world.log.Warn("--cache-bytes is too small for the " + DescribeKeys(region.range));
    }
    ++evictions_;
    Shun(region, kEvictionPause);
  }
  while (bytes_ > budget) {
    const auto unpinned = std::ranges::find(by_age_, false, &Region::pinned);
    ++evictions_;
    Shun(unpinned == by_age_.end() ? *by_age_.front() : **unpinned, kEvictionPause);
  }
}

// Null while its rights are unknown. With none, a named prefix waits for a client who may read it.
CallerPtr Mirror::OwnCaller() {
  if (context_.options.token.empty() && callers_.everybody() == nullptr) return nullptr;
  // A refused token is tried again, but seldom, as each try is an entry in the audit log.
  if (!own_ || context_.now >= own_->used + kCoolingPeriod) {
    Result<CallerPtr> found = callers_.Find(context_.own);
    if (!found.ok()) return nullptr;
    own_ = std::move(*found);
  }
  if (callers_.Settle(*own_)) return own_;
  next_sweep_ = context_.now;  // The answer brings a turn.
  return nullptr;
}

void Mirror::Sweep() {
  next_sweep_ = context_.now + kMirrorSweepPeriod;
  std::vector<Region*> unwanted;
  regions_.ForEach([&](Region& region) {
    if (region.pinned && region.stage == Stage::kEmpty && context_.now >= region.not_before) {
      const CallerPtr own = OwnCaller();
      if (!own) return;
      const Result<IdentityPtr> rights = callers_.Rights(*own);
      if (rights.ok() && feed::MayRead(rights->get(), region.range)) Want(region, own, {});
    }
    if (region.pinned || region.watches > 0) return;
    if (region.stage == Stage::kEmpty ? context_.now >= region.not_before + kCoolingPeriod
                                      : context_.now >= region.read_at + kUnreadLimit) {
      unwanted.push_back(&region);
    }
  });
  for (Region* region : unwanted) {
    Empty(*region);
    regions_.Erase(region->range);
  }
}

void Mirror::Turn() {
  // What is dropped while the upstream is away could not be fetched again.
  if (uplink_.feed() != nullptr) {
    if (uplink_.healthy() && context_.now >= next_sweep_) Sweep();
    while (!queued_.empty() && loading_.size() < kMaxLoading &&
           context_.Reached(queued_.front()->not_before)) {
      Begin(*queued_.front());
    }
  }
  const std::size_t loading = loading_.size();
  for (auto next = loading_.begin(); next != loading_.end();) {
    Region& region = **next++;
    if (!Load(region).ok()) Shun(region, kFailurePause);
  }
  Evict();
  if (loading_.size() < loading && !queued_.empty()) context_.world.wake();
}
}  // namespace holdfast::proxy
