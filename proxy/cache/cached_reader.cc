#include "proxy/cache/cached_reader.h"

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxWaiting = 1 << 17;
constexpr std::size_t kMaxLargeReads = 64;
constexpr int kLargeStepsPerTurn = 2;
// How long a client may read nothing, and how long it may keep what has left the mirror in memory.
constexpr Duration kMaxSnapshotAge = 60s;
// Longer keys are not worth a subscription, nor the memory while they wait.
constexpr std::size_t kMaxRequestBytes = 4096;

// That of the longest prefix that covers the range, or of a stricter one for a part of it.
std::optional<Duration> DefaultMaxStale(const ProxyOptions& options, const KeyRange& range) {
  std::optional<Duration> bound;
  // A prefix sorts before those that it covers.
  for (const auto& [prefix, max_stale] : options.default_max_stale) {
    const KeyRange keys = KeyRange::WithPrefix(prefix);
    if (keys.Covers(range)) {
      bound = max_stale;
    } else if (bound && keys.Overlaps(range)) {
      bound = std::min(*bound, max_stale);
    }
  }
  return bound;
}

class RoomListener final : public CallListener {
 public:
  explicit RoomListener(std::weak_ptr<const std::function<void()>> wake) : wake_(std::move(wake)) {}
  void OnRoom() override {
    if (const auto wake = wake_.lock()) (*wake)();
  }
  void OnCancel() override { OnRoom(); }

 private:
  std::weak_ptr<const std::function<void()>> wake_;  // A call may outlive the proxy.
};
}  // namespace

std::optional<CachedReader::Allowed> CachedReader::Allow(const Call& call,
                                                         const RangeQuery& query) {
  Allowed allowed;
  if (callers_.everybody() != nullptr) return allowed;
  Result<CallerPtr> caller = callers_.Find(call.info().credentials);
  if (!caller.ok() || !callers_.Identify(**caller)) return std::nullopt;
  const Identity* identity = (*caller)->identity.get();
  if (identity == nullptr) return std::nullopt;
  allowed.hidden = identity->jail().size();
  if (allowed.hidden > 0) allowed.jailed = identity->Locate(query.range);
  if (!MayRead(identity, allowed.RangeOf(query))) return std::nullopt;
  allowed.caller = std::move(*caller);
  return allowed;
}

void CachedReader::Serve(CallPtr call) {
  const bool caches = env_.options.cache_bytes > 0;
  if ((!caches && env_.options.default_max_stale.empty()) ||
      call->request().size() > kMaxRequestBytes) {
    return Miss(std::move(call));
  }
  Result<RangeQuery> query = RangeQuery::Parse(call->request());
  if (!query.ok() || query->revision > Revision() || query->range.empty()) {
    return Miss(std::move(call));
  }
  const std::optional<Allowed> allowed = Allow(*call, *query);
  if (!allowed || (call->info().require_leader && upstream_.outage())) return Miss(std::move(call));
  env_.meter->Attribute(*call,
                        allowed->caller ? *allowed->caller->identity : *callers_.everybody());
  const KeyRange& range = allowed->RangeOf(*query);
  const Freshness& freshness = call->info().freshness;
  if (freshness.takes_default && !freshness.max_stale && !query->serializable) {
    if (const auto bound = DefaultMaxStale(env_.options, range)) call->set_max_stale(*bound);
  }
  if (!caches) return Miss(std::move(call));
  read_index_.OnBoundedRead(freshness.max_stale.value_or(Duration()));
  if (!cache_.Has(range)) {
    const Result<CallerPtr> caller =
        allowed->caller ? allowed->caller : callers_.Find(call->info().credentials);
    // These cost far less than the keys that they cover.
    const bool summary = query->count_only || !query->separator.empty();
    const bool whole = range.single() || (query->limit <= 0 && !summary);
    // Such a caller wants to be spared round trips, however seldom it reads.
    const bool eager = AllowsOldCopy(freshness);
    using enum RangeCache::Demand;
    const auto if_whole = eager ? kAtOnce : kIfOften;
    const auto if_part = eager && !summary ? kIfOften : kNone;
    if (caller.ok()) cache_.NoteMiss(range, *caller, whole ? if_whole : if_part);
    return Miss(std::move(call));
  }
  // A large answer may have shown a client a revision that the feed has not reached.
  const bool current = upstream_.shown() == upstream_.header().revision;
  if (query->serializable || (current && freshness.given() &&
                              freshness.MetBy(upstream_.header().revision, read_index_.Age()))) {
    call->set_staleness(upstream_.staleness());
    if (!current || !Answer(call, std::move(*query), *allowed)) Miss(std::move(call));
  } else if (waiting_.size() >= kMaxWaiting) {
    call->Finish(errors::kTooManyRequests.Because("too many reads wait in the proxy"));
  } else {
    env_.meter->Enter(*call, CallStage::kReadIndex);
    waiting_.push_back({std::move(call), std::move(*query), read_index_.Ask(), env_.now()});
  }
}

void CachedReader::Turn() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Waiting& read = waiting_.front();
    if (read.call->done()) continue;
    if (read_index_.Passed(read.read_index)) {
      // The ReadIndex may have brought a revoke or an eviction with it.
      const std::optional<Allowed> allowed = Allow(*read.call, read.query);
      if (!allowed || !Answer(read.call, std::move(read.query), *allowed))
        Miss(std::move(read.call));
    } else if (upstream_.outage()) {
      read.call->Finish(upstream_.OutageError(*read.call));
    } else if (env_.clock.Reached(read.arrived + kLongestWait)) {
      read.call->Finish(errors::kTimedOut.Because("no read barrier passed"));
    } else {
      return;
    }
  }
}

bool CachedReader::Answer(const CallPtr& call, RangeQuery query, const Allowed& allowed) {
  if (large_.size() >= kMaxLargeReads && !query.range.single()) return false;
  if (call->info().freshness.min_revision > upstream_.header().revision) return false;
  if (const CallerPtr& caller = allowed.caller) {
    if (const Status rate = caller->usage->rate.Charge(*caller->identity, env_.now()); !rate.ok()) {
      call->Finish(rate);
      return true;
    }
  }
  KeyRange range = allowed.RangeOf(query);
  std::optional<RecordSet::Snapshot> records = cache_.Read(range);
  if (!records) return false;
  auto read = std::make_unique<MirrorRead>(call, std::move(query), std::move(*records),
                                           allowed.hidden, upstream_.header());
  MirrorRead::State state{};
  const auto step = [&] { state = read->Step(); };
  range.single() ? step() : env_.meter->TimeSlice(*call, step);
  if (state == MirrorRead::State::kDamaged) {
    cache_.DropDamaged(range);
    return false;
  }
  ++hits_;
  if (state == MirrorRead::State::kDone) return true;
  call->Listen(std::make_shared<RoomListener>(wake_));
  large_.push_back(
      {std::move(read), std::move(range), env_.now(), env_.now(), cache_.removed_bytes()});
  return true;
}

void CachedReader::StepLargeReads() {
  int steps = 0;
  // Those that have had a step go to the back.
  auto next = large_.begin();
  for (std::size_t left = large_.size(); left > 0; --left) {
    const auto it = next++;
    MirrorRead& read = *it->read;
    if (!read.blocked()) it->had_room = env_.now();
    env_.meter->Enter(*read.call(),
                      read.blocked() ? CallStage::kClient : CallStage::kBetweenSlices);
    if (env_.clock.Reached(it->had_room + kMaxSnapshotAge)) {
      read.call()->Finish(
          errors::kDeadlineExceeded.Because("the client read nothing for a minute"));
    } else if (env_.now() > it->began + kMaxSnapshotAge &&
               cache_.removed_bytes() - it->removed_bytes > env_.options.cache_bytes) {
      read.call()->Finish(errors::kDeadlineExceeded.Because("the client reads too slowly"));
    }
    if (read.blocked()) continue;
    if (++steps > kLargeStepsPerTurn) return env_.wake();
    if (Step(*it)) {
      cache_.Release(read.records().TakeBlocks());
      large_.erase(it);
    } else {
      if (!read.blocked()) env_.wake();
      large_.splice(large_.end(), large_, it);
    }
  }
}

bool CachedReader::Step(LargeRead& large) {
  MirrorRead::State state{};
  env_.meter->TimeSlice(*large.read->call(), [&] { state = large.read->Step(); });
  if (state == MirrorRead::State::kDamaged) {
    cache_.DropDamaged(large.range);
    if (large.read->sending()) {
      large.read->call()->Finish(Error(Code::kUnavailable, "holdfast: the mirror was damaged"));
    } else {
      Miss(large.read->call());
    }
  }
  return state != MirrorRead::State::kReading;
}

void CachedReader::Miss(CallPtr call) {
  ++misses_;
  forwarder_.Forward(std::move(call));
}
}  // namespace holdfast::proxy
