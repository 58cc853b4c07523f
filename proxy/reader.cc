#include "proxy/reader.h"

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxWaiting = 1 << 17;
constexpr std::size_t kKeptBufferBytes = 1 << 20;
// Longer keys are not worth a subscription, nor the memory while they wait.
constexpr std::size_t kMaxRequestBytes = 4096;
}  // namespace

std::optional<Reader::Allowed> Reader::Allow(const Call& call, const RangeQuery& query) {
  Allowed allowed;
  if (callers_.everybody() != nullptr) return allowed;
  Result<CallerPtr> caller = callers_.Find(call.info().credentials);
  if (!caller.ok() || !callers_.Settle(**caller)) return std::nullopt;
  const Identity* identity = (*caller)->identity.get();
  if (identity == nullptr) return std::nullopt;
  allowed.hidden = identity->jail().size();
  if (allowed.hidden > 0) allowed.jailed = identity->Locate(query.range);
  if (!feed::MayRead(identity, allowed.RangeOf(query))) return std::nullopt;
  allowed.caller = std::move(*caller);
  return allowed;
}

void Reader::Serve(CallPtr call) {
  if (context_.options.cache_bytes == 0 || call->request().size() > kMaxRequestBytes) {
    return Miss(std::move(call));
  }
  Result<RangeQuery> query = RangeQuery::Parse(call->request());
  if (!query.ok() || query->revision > Revision() || query->range.empty()) {
    return Miss(std::move(call));
  }
  const std::optional<Allowed> allowed = Allow(*call, *query);
  if (!allowed || (call->info().require_leader && uplink_.outage())) return Miss(std::move(call));
  const KeyRange& range = allowed->RangeOf(*query);
  if (!mirror_.Has(range)) {
    const Result<CallerPtr> caller =
        allowed->caller ? allowed->caller : callers_.Find(call->info().credentials);
    const bool whole = range.single() || (query->limit <= 0 && !query->count_only);
    if (caller.ok()) mirror_.NoteMiss(range, *caller, whole);
    return Miss(std::move(call));
  }
  if (query->serializable) {
    // A large answer may have shown a client a revision that the feed has not reached.
    const bool current = uplink_.shown() == uplink_.header().revision;
    if (!current || !Answer(*call, *query, *allowed)) Miss(std::move(call));
  } else if (waiting_.size() >= kMaxWaiting) {
    call->Finish(errors::kTooManyRequests.Because("too many reads wait in the proxy"));
  } else {
    waiting_.push_back({std::move(call), std::move(*query), barriers_.Ask(), context_.now});
  }
}

void Reader::Turn() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Waiting& read = waiting_.front();
    if (read.call->done()) continue;
    if (barriers_.Passed(read.barrier)) {
      // The barrier may have brought a revoke or an eviction with it.
      const std::optional<Allowed> allowed = Allow(*read.call, read.query);
      if (!allowed || !Answer(*read.call, read.query, *allowed)) Miss(std::move(read.call));
    } else if (uplink_.outage()) {
      read.call->Finish(uplink_.OutageError(*read.call));
    } else if (context_.Reached(read.arrived + kLongestWait)) {
      read.call->Finish(errors::kTimedOut.Because("no read barrier passed"));
    } else {
      return;
    }
  }
}

bool Reader::Answer(Call& call, const RangeQuery& query, const Allowed& allowed) {
  if (const CallerPtr& caller = allowed.caller) {
    if (const Status rate = caller->usage->rate.Charge(*caller->identity, context_.now);
        !rate.ok()) {
      call.Finish(rate);
      return true;
    }
  }
  answer_.clear();
  wire::AppendHeader(answer_, uplink_.header());
  if (!mirror_.Answer(query, allowed.RangeOf(query), allowed.hidden, answer_)) return false;
  ++hits_;
  if (query.serializable) call.set_staleness(uplink_.staleness());
  call.Reply(answer_);
  if (answer_.size() > kKeptBufferBytes) {
    answer_.clear();
    answer_.shrink_to_fit();
  }
  return true;
}

void Reader::Miss(CallPtr call) {
  ++misses_;
  forwarder_.Forward(std::move(call));
}
}  // namespace holdfast::proxy
