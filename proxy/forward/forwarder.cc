#include "proxy/forward/forwarder.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/history/limits.h"
#include "core/api/parse.h"
#include "core/state/mvcc/reads/range_answer.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxBytes = 128 << 20;
constexpr std::size_t kRenewalRoom = 8192;
constexpr std::size_t kMaxRelays = 64;
constexpr std::size_t kRelaysKeptForFetches = 8;  // Slow clients can occupy all the others.
constexpr Duration kSweepPeriod = 50ms;
// The cluster also says "timed out" when it no longer has the reply, and then always will.
constexpr int kMaxTimeouts = 2;
// Well before the cluster would expire it, which would leave a write in doubt for good.
constexpr Duration kSessionIdleLimit = 5min;

// Errors that a retry can meet before the cluster has looked in the session.
bool PrecedesSession(const Error& error) {
  return error.code == Code::kPermissionDenied || error.code == Code::kResourceExhausted ||
         error.code == Code::kUnauthenticated || error.code == Code::kUnavailable ||
         error.code == Code::kDataLoss || error == errors::kUserEmpty ||
         error == errors::kAuthFailed || error == errors::kRequestTooLarge ||
         error == errors::kTooManyOperations || error == errors::kNotForLearner;
}

// An upstream that has no leader may still have a copy that meets a read's bound.
bool UnhealthyUpstreamMayAnswer(const Call& call) {
  const CallInfo& info = call.info();
  const bool reads = info.method == Method::kRange || info.method == Method::kRangeStream;
  return (reads && !info.require_leader && AllowsOldCopy(info.freshness)) || !NeedsMajority(call);
}
}  // namespace

bool NeedsMajority(const Call& call) {
  const Method method = call.info().method;
  if (method == Method::kRange || method == Method::kRangeStream) {
    const Result<RangeQuery> query = RangeQuery::Parse(call.request());
    return call.info().require_leader || (query.ok() && !query->serializable);
  }
  return call.info().require_leader || method == Method::kHealth || IsWrite(method, call.request());
}

void Forwarder::Forward(CallPtr call, bool large) {
  Result<CallerPtr> found = callers_.Find(call->info().credentials);
  if (!found.ok()) return call->Finish(found.error());
  const Usage& usage = *(*found)->usage;
  // A flood of other calls must not let leases run out.
  const std::size_t spare = call->info().method == Method::kLeaseKeepAlive ? kRenewalRoom : 0;
  const bool heavy = bytes_ >= kMaxBytes || usage.call_bytes >= kMaxBytes / Usage::kShare;
  if (entries_.size() >= feed::kMaxCalls + spare ||
      usage.calls >= (feed::kMaxCalls + spare) / Usage::kShare || (heavy && spare == 0)) {
    if (const Identity* who = callers_.KnownRights(**found)) env_.meter->Attribute(*call, *who);
    return call->Finish(errors::kTooManyRequests.Because("too many calls wait in the proxy"));
  }
  env_.meter->Enter(*call, CallStage::kUpstream);
  call->usage().counted_elsewhere = true;
  Admit(std::move(call), std::move(*found), large);
}

void Forwarder::Admit(CallPtr call, CallerPtr caller, bool large) {
  ++caller->usage->calls;
  caller->usage->call_bytes += call->request().size();
  bytes_ += call->request().size();

  Entry& entry = entries_.try_emplace(entries_.end(), ++last_id_)->second;
  entry.usage = caller->usage;
  entry.caller = std::move(caller);
  entry.idempotency = IdempotencyOf(call->info().method, call->request());
  entry.large = large || InfoOf(call->info().method).shape == CallShape::kServerStream;
  entry.arrived = env_.now();
  entry.at_least = upstream_.shown();
  entry.call = std::move(call);
  waiting_.push_back(last_id_);
}

void Forwarder::Turn() {
  for (const std::uint64_t id : std::exchange(relays_ended_, {})) {
    const auto it = entries_.find(id);
    if (it != entries_.end() && it->second.relay && it->second.relay->ended()) OnRelayed(it);
  }
  // Opening a session adds to the list.
  std::size_t kept = 0;
  for (std::size_t next = 0; next < waiting_.size(); ++next) {
    const auto it = entries_.find(waiting_[next]);
    if (it != entries_.end() && !TrySend(it)) waiting_[kept++] = it->first;
  }
  waiting_.resize(kept);
  ReportTakenParts();
  if (!entries_.empty() && env_.clock.Reached(next_sweep_)) Sweep();
}

bool Forwarder::TrySend(Position it) {
  Entry& entry = it->second;
  const Call& call = *entry.call;
  if (call.done()) {
    Remove(it);
    return true;
  }
  if (!upstream_.healthy() && !(upstream_.responsive() && UnhealthyUpstreamMayAnswer(call))) {
    if (!upstream_.outage()) return false;
    Fail(it, upstream_.OutageError(call));
    return true;
  }
  if (upstream_.feed() == nullptr || !env_.clock.Reached(entry.not_before)) return false;
  // A message over the upstream's limit would end the whole feed.
  const std::uint64_t limit = upstream_.state().max_request_bytes();
  if (call.request().size() > limit + RequestBytesAllowance(call.info().method)) {
    Fail(it, errors::kRequestTooLarge.Because(
                 fmt::format("it has {} bytes, and the members' --max-request-bytes is {}",
                             call.request().size(), limit)));
    return true;
  }
  if (entry.large) {
    // Until its user is known, a burst of calls could not be held to that user's share.
    if (!callers_.Identify(*entry.caller)) return false;
    const Usage& usage = *entry.caller->usage;
    const std::size_t kept = call.info().method == Method::kFetch ? 0 : kRelaysKeptForFetches;
    if (relays_ + kept >= kMaxRelays ||
        (usage.limited && usage.relays >= kMaxRelays / Usage::kShare))
      return false;
    const auto ended = [this, id = it->first] {
      relays_ended_.push_back(id);
      env_.wake();
    };
    entry.relay = std::make_unique<Relay>(env_, upstream_, *entry.call, *entry.caller,
                                          entry.at_least, entry.parts, ended);
    entry.place = Place::kRelay;
    ++relays_;
    return true;
  }
  const Result<bool> ready = Stamp(entry);
  if (!ready.ok()) {
    Fail(it, ready.error());
  } else if (*ready) {
    SendOnFeed(it->first, entry);
    entry.place = Place::kFeed;
  }
  return !ready.ok() || *ready;
}

Result<bool> Forwarder::Stamp(Entry& entry) {
  const CallInfo& info = entry.call->info();
  // A proxy below this one has a session of its own.
  if (entry.idempotency != Idempotency::kWithSession || entry.session || info.stamp.session != 0)
    return true;
  if (!callers_.Identify(*entry.caller)) return false;
  const Result<IdentityPtr> rights = callers_.Rights(*entry.caller);
  if (!rights.ok() && rights.error().code == Code::kUnavailable) {
    Result<CallerPtr> again = callers_.Find(info.credentials);
    HOLDFAST_TRY(again);
    entry.caller = std::move(*again);
    env_.clock.Reached(entry.not_before = env_.now() + kRetryDelay);
    return false;
  }
  // The cluster decides on a refusal, and records it in its audit log.
  const auto unstamped = [&] {
    entry.idempotency = Idempotency::kNotIdempotent;
    return true;
  };
  if (!rights.ok()) return unstamped();

  std::shared_ptr<ClientSession>& session = sessions_[(*rights)->user];
  if (!session || session->expired || env_.now() > session->used + kSessionIdleLimit) {
    session = std::make_shared<ClientSession>();
    session->opening = env_.NewCall(Method::kOpenSession, info.credentials);
    // It is exempt from the limits, as the waiting calls need it.
    Admit(session->opening, entry.caller, /*large=*/false);
  }
  session->used = env_.now();
  if (session->opening) {
    if (!session->opening->done()) return false;
    const auto opening = std::move(session->opening);
    holdfastpb::OpenSessionResponse opened;
    Status status = opening->status();
    if (status.ok()) status = ParseMessage(opening->answer(), opened);
    session->id = opened.session();
    session->expired = session->id == 0;
    if (session->expired) {
      // A full cluster may refuse sessions, and still take the deletions that free it.
      const bool passing = !status.ok() && (status.error().code == Code::kUnavailable ||
                                            status.error() == errors::kTooManyRequests);
      if (!passing) return unstamped();
      env_.clock.Reached(entry.not_before = env_.now() + kRetryDelay);
      return false;
    }
  }
  if (session->full()) return false;
  entry.session = session;
  entry.sequence = session->Begin();
  return true;
}

void Forwarder::SendOnFeed(std::uint64_t id, const Entry& entry) {
  const CallInfo& info = entry.call->info();
  callers_.Register(*entry.caller);
  holdfastpb::FeedUp& up = upstream_.feed()->Out(entry.call->request().size());
  const bool same = up.requests_size() > 0 && last_method_ == info.method;
  last_method_ = info.method;
  holdfastpb::FeedRequest& request = *up.add_requests();
  request.set_id(id);
  request.set_caller(entry.caller->id);
  if (!same) request.set_method(std::string(InfoOf(info.method).path));
  request.set_body(entry.call->request());
  const SessionStamp stamp = entry.session ? entry.session->Stamp(entry.sequence) : info.stamp;
  request.set_session(stamp.session);
  request.set_sequence(stamp.sequence);
  request.set_floor(stamp.floor);
  if (info.freshness.given()) feed::ToWire(info.freshness, *request.mutable_freshness());
  const bool may_be_large = info.method == Method::kTxn || info.method == Method::kDeleteRange;
  request.set_takes_parts(may_be_large && info.takes_parts &&
                          entry.idempotency != Idempotency::kIdempotent);
}

void Forwarder::OnReply(const holdfastpb::FeedReply& reply) {
  const auto it = entries_.find(reply.id());
  if (it == entries_.end() || it->second.place != Place::kFeed) return;
  if (reply.part() || it->second.reply) return OnReplyInParts(it, reply);
  it->second.place = Place::kWaiting;
  if (reply.has_error()) return OnError(it, feed::FromWire(reply.error()));
  if (reply.use_relay()) {
    it->second.large = true;
    it->second.call->AnnounceLarge();
    return Wait(it, {});
  }
  const CallPtr call = Remove(it);
  call->set_staleness(upstream_.staleness());
  call->Reply(reply.body());
}

void Forwarder::OnReplyInParts(Position it, const holdfastpb::FeedReply& reply) {
  Entry& entry = it->second;
  if (!entry.reply) {
    if (!entry.call->info().takes_parts) return Fail(it, errors::kTimedOut);
    entry.idempotency = Idempotency::kNotIdempotent;
    entry.call->set_staleness(upstream_.staleness());
    entry.reply = std::make_unique<ReplyParts>(env_, *entry.call, reply.size());
    replying_.insert(it->first);
  }
  if (reply.part()) {
    if (const Status added = entry.reply->Add(reply.body()); !added.ok()) Fail(it, added.error());
    return;
  }
  entry.place = Place::kWaiting;
  if (reply.has_error()) return Fail(it, feed::FromWire(reply.error()));
  entry.reply->whole() ? Remove(it)->Finish({}) : Fail(it, errors::kMalformed);
}

void Forwarder::ReportTakenParts() {
  feed::FeedClient* const feed = upstream_.feed();
  if (feed == nullptr) return;
  for (const std::uint64_t id : replying_) {
    for (std::size_t taken = entries_.at(id).reply->Taken(); taken > 0; --taken) {
      feed->Out(0).add_taken(id);
    }
  }
}

void Forwarder::OnRelayed(Position it) {
  const Status status = it->second.relay->Complete();
  Withdraw(it);
  if (status.ok()) return Remove(it)->Finish({});
  // The connection may have reached another cluster or a member that lags, so it is dialled again.
  if (status.error() == errors::kLeaderChanged && relays_ == 0) upstream_.CloseBulk();
  OnError(it, status.error());
}

void Forwarder::OnError(Position it, const Error& error) {
  Entry& entry = it->second;
  if (error == errors::kSessionExpired) {
    if (!entry.session) return Fail(it, error);
    entry.session->expired = true;
    if (entry.in_doubt) return Fail(it, error);
    Unstamp(entry);
    return Wait(it, {});
  }
  // A member with no leader checks rights against its own store, and may not have the latest grant.
  const bool refused = error == errors::kPermissionDenied || error == errors::kInvalidToken;
  if (refused && !entry.large && !upstream_.healthy() && NeedsMajority(*entry.call)) {
    return Wait(it, kRetryDelay);
  }
  if (error.code != Code::kUnavailable || upstream_.outage()) {
    entry.in_doubt |= error.code == Code::kUnavailable && error != errors::kNoLeader &&
                      entry.idempotency == Idempotency::kWithSession;
    return Fail(it, error);
  }
  if (entry.idempotency == Idempotency::kNotIdempotent &&
      (entry.large || error != errors::kNoLeader)) {
    return Fail(it, error);
  }
  if (error != errors::kNoLeader) {
    entry.in_doubt = entry.idempotency == Idempotency::kWithSession;
    if (error == errors::kTimedOut && ++entry.timeouts > kMaxTimeouts) return Fail(it, error);
  }
  ++retries_;
  Wait(it, kRetryDelay);
}

void Forwarder::Wait(Position it, Duration delay) {
  it->second.not_before = env_.now() + delay;
  waiting_.push_back(it->first);
}

// Takes a call back from the upstream, which may or may not have acted on it.
void Forwarder::Withdraw(Position it) {
  Entry& entry = it->second;
  if (entry.place == Place::kFeed) {
    entry.in_doubt = entry.idempotency != Idempotency::kIdempotent;
    if (feed::FeedClient* client = upstream_.feed()) client->Out(0).add_cancel(it->first);
  } else if (entry.place == Place::kRelay) {
    if (entry.relay->streaming()) entry.arrived = env_.now();
    if (!entry.relay->repeatable()) entry.idempotency = Idempotency::kNotIdempotent;
    entry.relay.reset();
    --relays_;
  }
  entry.place = Place::kWaiting;
}

void Forwarder::OnLost() {
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto it = next++;
    if (it->second.place == Place::kWaiting) continue;
    // A member ends its feeds as it begins to resync. Asking once more does no harm, and the next
    // upstream answers when the member is done.
    const bool asks_again =
        it->second.call->info().method == Method::kResync && !it->second.in_doubt;
    Withdraw(it);
    if (it->second.idempotency == Idempotency::kNotIdempotent && !asks_again) {
      Fail(it, errors::kLeaderChanged.Because("the proxy lost its upstream"));
    } else {
      ++retries_;
      Wait(it, {});
    }
  }
}

void Forwarder::OnReset() {
  // In another history, a session's number could be somebody else's.
  for (auto it = entries_.begin(); it != entries_.end();) {
    const std::uint64_t id = it->first;
    // A resync of the upstream is itself a cause of this, and has no session.
    if (it->second.place != Place::kWaiting || it->second.call->info().method != Method::kResync) {
      Fail(it, errors::kLeaderChanged.Because("the cluster was replaced or restored"));
    }
    it = entries_.upper_bound(id);
  }
  sessions_.clear();
}

void Forwarder::Sweep() {
  next_sweep_ = env_.now() + kSweepPeriod;
  env_.clock.Reached(next_sweep_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto it = next++;
    const Entry& entry = it->second;
    Call& call = *entry.call;
    const bool blocked = entry.relay && !call.done() && !call.HasRoom();
    env_.meter->Enter(call, blocked ? CallStage::kClient : CallStage::kUpstream);
    if (call.done()) {
      Remove(it);
    } else if (upstream_.outage() &&
               !(upstream_.responsive() && UnhealthyUpstreamMayAnswer(call))) {
      Fail(it, upstream_.OutageError(call));
    } else if (entry.relay && entry.relay->Stalled()) {
      Fail(it, errors::kDeadlineExceeded.Because("the client read nothing for a minute"));
    } else if (entry.place == Place::kWaiting && (call.info().deadline == kNever || entry.parts) &&
               env_.now() > entry.arrived + kLongestWait) {
      Fail(it, errors::kTimedOut.Because("the proxy gave up trying"));
    }
  }
  std::erase_if(sessions_, [&](const auto& session) {
    return env_.now() > session.second->used + kSessionIdleLimit;
  });
}

void Forwarder::Unstamp(Entry& entry) {
  if (entry.session) std::exchange(entry.session, nullptr)->Finish(entry.sequence);
}

void Forwarder::Fail(Position it, const Error& error) {
  Withdraw(it);
  if (it->second.reply) {
    return Remove(it)->Finish(errors::kTimedOut.Because(
        "the write was applied, but its answer was cut off: " + error.ToString()));
  }
  const bool unknown = it->second.in_doubt && PrecedesSession(error) && error != errors::kTimedOut;
  Remove(it)->Finish(
      unknown ? errors::kTimedOut.Because("it may have been applied: " + error.ToString()) : error);
}

CallPtr Forwarder::Remove(Position it) {
  Withdraw(it);
  Entry& entry = it->second;
  Unstamp(entry);
  // The upstream has identified a new caller by the time that it answers.
  if (const Identity* who = callers_.KnownRights(*entry.caller))
    env_.meter->Attribute(*entry.call, *who);
  --entry.usage->calls;
  entry.usage->call_bytes -= entry.call->request().size();
  bytes_ -= entry.call->request().size();
  if (entry.reply) replying_.erase(it->first);
  CallPtr call = std::move(entry.call);
  entries_.erase(it);
  return call;
}

bool Forwarder::has_unmovable_call() const {
  return std::ranges::any_of(entries_, [](const auto& entry) {
    return entry.second.idempotency == Idempotency::kNotIdempotent ||
           entry.second.place == Place::kRelay;
  });
}
}  // namespace holdfast::proxy
