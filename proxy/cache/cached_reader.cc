#include "proxy/cache/cached_reader.h"

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxWaiting = 1 << 17;
constexpr std::size_t kKeptBufferBytes = 1 << 20;
// Longer keys are not worth a subscription, nor the memory while they wait.
constexpr std::size_t kMaxRequestBytes = 4096;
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
  if (env_.options.cache_bytes == 0 || call->request().size() > kMaxRequestBytes) {
    return Miss(std::move(call));
  }
  Result<RangeQuery> query = RangeQuery::Parse(call->request());
  if (!query.ok() || query->revision > Revision() || query->range.empty()) {
    return Miss(std::move(call));
  }
  const std::optional<Allowed> allowed = Allow(*call, *query);
  if (!allowed || (call->info().require_leader && upstream_.outage())) return Miss(std::move(call));
  const KeyRange& range = allowed->RangeOf(*query);
  if (!cache_.Has(range)) {
    const Result<CallerPtr> caller =
        allowed->caller ? allowed->caller : callers_.Find(call->info().credentials);
    const bool whole = range.single() || (query->limit <= 0 && !query->count_only);
    if (caller.ok()) cache_.NoteMiss(range, *caller, whole);
    return Miss(std::move(call));
  }
  if (query->serializable) {
    // A large answer may have shown a client a revision that the feed has not reached.
    const bool current = upstream_.shown() == upstream_.header().revision;
    if (!current || !Answer(*call, *query, *allowed)) Miss(std::move(call));
  } else if (waiting_.size() >= kMaxWaiting) {
    call->Finish(errors::kTooManyRequests.Because("too many reads wait in the proxy"));
  } else {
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
      if (!allowed || !Answer(*read.call, read.query, *allowed)) Miss(std::move(read.call));
    } else if (upstream_.outage()) {
      read.call->Finish(upstream_.OutageError(*read.call));
    } else if (env_.clock.Reached(read.arrived + kLongestWait)) {
      read.call->Finish(errors::kTimedOut.Because("no read barrier passed"));
    } else {
      return;
    }
  }
}

bool CachedReader::Answer(Call& call, const RangeQuery& query, const Allowed& allowed) {
  if (const CallerPtr& caller = allowed.caller) {
    if (const Status rate = caller->usage->rate.Charge(*caller->identity, env_.now()); !rate.ok()) {
      call.Finish(rate);
      return true;
    }
  }
  answer_.clear();
  wire::AppendHeader(answer_, upstream_.header());
  if (!cache_.Answer(query, allowed.RangeOf(query), allowed.hidden, answer_)) return false;
  ++hits_;
  if (query.serializable) call.set_staleness(upstream_.staleness());
  call.Reply(answer_);
  if (answer_.size() > kKeptBufferBytes) {
    answer_.clear();
    answer_.shrink_to_fit();
  }
  return true;
}

void CachedReader::Miss(CallPtr call) {
  ++misses_;
  forwarder_.Forward(std::move(call));
}
}  // namespace holdfast::proxy
