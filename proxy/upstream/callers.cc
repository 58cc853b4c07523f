#include "proxy/upstream/callers.h"

#include "core/api/errors.h"
#include "core/usage/request_keys.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxCredentialBytes = 64 << 10;
constexpr Duration kIdleLimit = 10min;
constexpr Duration kCallerSweepPeriod = 10s;
constexpr Duration kFullSweepPeriod = 100ms;

void MakeKey(const Credentials& credentials, std::string& key) {
  key.clear();
  for (const Credentials* hop = &credentials; hop != nullptr; hop = hop->via.get()) {
    AppendSized(key, hop->token);
    AppendSized(key, hop->user);
    AppendSized(key, hop->password);
    AppendSized(key, hop->certificate_name);
    AppendSized(key, WithoutPort(hop->address));
  }
}

// Use extends a login, and members never see the reads that the cache answers. So they are told,
// well within the slack that LoginExtender leaves.
Instant NextRefresh(Instant now, Instant expires) {
  return now + std::max<Duration>((expires - now) / 128, 20ms);
}

int Hops(const Credentials& credentials) {
  return credentials.via ? 1 + Hops(*credentials.via) : 1;
}
}  // namespace

Callers::Callers(const Env& env, UpstreamConnection& upstream) : env_(env), upstream_(upstream) {
  Identity root;
  root.root = true;
  everybody_ = std::make_shared<const Identity>(std::move(root));
}

bool Callers::Unusable(const Caller& caller) const {
  return caller.refusal.has_value() || env_.now() >= caller.expires;
}

Result<CallerPtr> Callers::Find(const std::shared_ptr<const Credentials>& credentials) {
  MakeKey(*credentials, key_);
  if (const auto it = by_key_.find(key_); it != by_key_.end()) {
    if (CallerPtr caller = it->second.lock(); caller && !Unusable(*caller)) {
      NoteUse(*caller);
      return caller;
    }
  }
  const std::size_t weight = feed::Weight(*credentials);
  if (weight > kMaxCredentialBytes || Hops(*credentials) > feed::kMaxChain) {
    return errors::kInvalidToken.Because(
        "the credentials are too long, or passed too many proxies");
  }
  const auto full = [&] { return bytes_ + weight > feed::kMaxCallerBytes; };
  if (full() && env_.now() >= swept_ + kFullSweepPeriod) Sweep(kNever);
  if (full()) return errors::kTooManyRequests.Because("the proxy has too many different callers");

  auto caller = std::make_shared<Caller>();
  caller->id = ++last_id_;
  caller->used = env_.now();
  auto own = std::make_shared<Credentials>(*credentials);
  if (!own->via) own->address = WithoutPort(own->address);
  caller->credentials = std::move(own);
  bytes_ += feed::Weight(*caller->credentials);
  by_id_.emplace(caller->id, caller);
  by_key_[key_] = caller;
  return caller;
}

void Callers::NoteUse(Caller& caller) {
  caller.used = env_.now();
  if (caller.used < caller.refresh_at || caller.asked != upstream_.generation()) return;
  if (feed::FeedClient* client = upstream_.feed()) {
    client->Out(0).add_identify(caller.id);
    caller.refresh_at = NextRefresh(caller.used, caller.expires);
  }
}

void Callers::Register(Caller& caller, feed::FeedClient& client) {
  if (std::exchange(caller.registered, upstream_.generation()) == upstream_.generation()) return;
  holdfastpb::FeedCaller& out = *client.Out(feed::Weight(*caller.credentials)).add_callers();
  out.set_id(caller.id);
  feed::ToWire(*caller.credentials, *out.mutable_chain());
}

bool Callers::Identify(Caller& caller) {
  if (open_ || caller.identity || caller.refusal) return true;
  feed::FeedClient* client = upstream_.feed();
  if (client != nullptr && caller.asked != upstream_.generation()) {
    Register(caller, *client);
    client->Out(0).add_identify(caller.id);
    caller.asked = upstream_.generation();
  }
  return false;
}

Result<IdentityPtr> Callers::Rights(const Caller& caller) const {
  if (open_) return everybody_;
  if (caller.identity) return caller.identity;
  if (caller.refusal) return *caller.refusal;
  return errors::kUserEmpty.Because("authentication was enabled");
}

void Callers::OnOpening(feed::FeedClient& client) {
  forgotten_.clear();
  for (const auto& [id, caller] : by_id_) {
    // The others are asked for again when they next call.
    if (!caller->identity || caller.use_count() == 1) continue;
    Register(*caller, client);
    client.Out(0).add_identify(id);
    caller->asked = upstream_.generation();
  }
}

bool Callers::OnNotices(const holdfastpb::FeedDown& down, bool first) {
  const bool flipped = open_ == upstream_.state().auth_enabled();
  open_ = !upstream_.state().auth_enabled();
  if (first || flipped) {
    // A new feed does not report changes to old grants, and switching auth makes them all void.
    for (const auto& [id, caller] : by_id_) {
      caller->identity.reset();
      if (flipped && !first && caller->asked == upstream_.generation()) {
        caller->refusal = errors::kInvalidToken.Because("authentication was turned on or off");
      }
    }
  }
  bool changed = first || flipped;
  for (const holdfastpb::FeedGrant& grant : down.grants()) changed |= Grant(grant, first);
  return changed;
}

bool Callers::Grant(const holdfastpb::FeedGrant& grant, bool first) {
  const auto it = by_id_.find(grant.caller());
  if (it == by_id_.end() || it->second->refusal) return false;
  Caller& caller = *it->second;
  IdentityPtr identity = grant.has_refusal() ? nullptr : DecodeIdentity(grant.identity());
  const bool changed = !identity || !caller.identity || *identity != *caller.identity;
  if (changed) caller.identity = std::move(identity);
  if (caller.identity) {
    std::weak_ptr<Usage>& usage = usage_by_user_[caller.identity->user];
    if (usage.expired()) usage = caller.usage;
    caller.usage = usage.lock();
    caller.usage->limited = !caller.identity->root;
    if (grant.lifetime_us() > 0) {
      caller.expires = env_.now() + Duration(grant.lifetime_us());
      caller.refresh_at = std::min(caller.refresh_at, NextRefresh(env_.now(), caller.expires));
    }
  } else if (!grant.has_refusal()) {
    caller.refusal = errors::kNotCapable.Because("this proxy is too old for the cluster");
  } else if (first && feed::FromWire(grant.refusal()) == errors::kInvalidToken) {
    // The login expired after its watches began. This error makes the client reconnect and log in.
    caller.refusal = errors::kLeaderChanged.Because("the proxy's new upstream needs a fresh login");
  } else {
    caller.refusal = feed::FromWire(grant.refusal());
  }
  return changed;
}

void Callers::OnReset() {
  open_ = false;
  for (const auto& [id, caller] : by_id_) caller->identity.reset();
}

void Callers::Sweep(Instant idle_since) {
  swept_ = env_.now();
  std::erase_if(by_id_, [&](const auto& entry) {
    const Caller& caller = *entry.second;
    if (entry.second.use_count() > 1 || (caller.used > idle_since && !Unusable(caller)))
      return false;
    bytes_ -= feed::Weight(*caller.credentials);
    if (caller.registered != 0 && caller.registered == upstream_.generation()) {
      forgotten_.push_back(caller.id);
    }
    return true;
  });
  const auto gone = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(by_key_, gone);
  std::erase_if(usage_by_user_, gone);
}

void Callers::Turn() {
  // While the upstream is away, nobody could be identified again.
  if (upstream_.healthy() && env_.now() >= swept_ + kCallerSweepPeriod)
    Sweep(env_.now() - kIdleLimit);
  if (feed::FeedClient* client = upstream_.feed()) {
    for (const std::uint64_t id : forgotten_) client->Out(0).add_forget_callers(id);
    forgotten_.clear();
  }
}
}  // namespace holdfast::proxy
