#include "core/feed/feed_callers.h"

#include <algorithm>

#include "core/watch/watch_permit.h"

namespace holdfast::feed {
Status FeedCallers::Register(const holdfastpb::FeedCaller& wire,
                             const std::shared_ptr<const Credentials>& proxy) {
  auto credentials = FromWire(wire.chain(), proxy);
  if (!credentials)
    return ProtocolError("a caller has no credentials, or came through too many proxies");
  const auto [it, added] = callers_.try_emplace(wire.id());
  if (!added) return ProtocolError("a caller's id is in use");
  it->second.weight = Weight(*credentials) - Weight(*proxy);
  it->second.credentials = std::move(credentials);
  return budget_.Charge(it->second.weight);
}

void FeedCallers::Forget(std::uint64_t id) {
  if (const auto node = callers_.extract(id)) budget_.Release(node.mapped().weight);
}

Status FeedCallers::RequestGrant(std::uint64_t id, bool open) {
  const auto it = callers_.find(id);
  if (it == callers_.end()) return ProtocolError("an unknown caller");
  if (*identifying_ >= 2 * kMaxCallerBytes / Weight(Credentials{})) {
    return ProtocolError("too many callers wait to be identified");
  }
  if (!std::exchange(it->second.wants_grant, true)) {
    if (open) Identify(id);
  } else if (it->second.known && !it->second.refreshing) {
    Refresh(id);
  }
  return {};
}

void FeedCallers::IdentifyAll() {
  for (const auto& [id, caller] : callers_) {
    if (caller.wants_grant) Identify(id);
  }
}

void FeedCallers::AskHost(std::uint64_t id, std::function<void(Caller&, Host::Identified)> then) {
  ++*identifying_;
  auto done = [this, alive = std::weak_ptr(identifying_), id,
               then = std::move(then)](Host::Identified known) {
    if (alive.expired()) return;
    --*identifying_;
    identified_();
    if (const auto it = callers_.find(id); it != callers_.end()) then(it->second, std::move(known));
  };
  host_.Identify(callers_.at(id).credentials, std::move(done));
}

void FeedCallers::Identify(std::uint64_t id) {
  AskHost(id, [this, id](Caller& caller, Host::Identified known) {
    if (!known.ok()) return SendGrant(id, caller, known.error());
    caller.known = std::move(*known);
    SendGrant(id, caller, caller.known->identity());
  });
}

// A failure changes nothing: the watches of an expired login go on, and Recheck finds a revocation.
void FeedCallers::Refresh(std::uint64_t id) {
  callers_.at(id).refreshing = true;
  AskHost(id, [this, id](Caller& caller, Host::Identified known) {
    if (!std::exchange(caller.refreshing, false) || !caller.known || !known.ok()) return;
    const Result<IdentityPtr> rights = (*known)->identity();
    if (!rights.ok() || **rights != *caller.granted) return;
    caller.known = std::move(*known);
    SendGrant(id, caller, rights);
  });
}

void FeedCallers::Recheck() {
  for (auto& [id, caller] : callers_) {
    if (!caller.known) continue;
    const Result<IdentityPtr> now = caller.known->identity();
    if (!now.ok() || (*now != caller.granted && **now != *caller.granted))
      SendGrant(id, caller, now);
  }
}

void FeedCallers::SendGrant(std::uint64_t id, Caller& caller, const Result<IdentityPtr>& identity) {
  holdfastpb::FeedGrant grant;
  grant.set_caller(id);
  if (identity.ok()) {
    caller.granted = *identity;
    grant.set_identity(EncodeIdentity(**identity));
    if (const auto lifetime = caller.known->lifetime()) {
      grant.set_lifetime_us(std::max<std::int64_t>(lifetime->count(), 1));
    }
  } else {
    ToWire(identity.error(), *grant.mutable_refusal());
    caller.known.reset();
    caller.granted.reset();
  }
  wire::AppendBytes(notices_, holdfastpb::FeedDown::kGrantsFieldNumber, grant.SerializeAsString());
}

std::set<std::string_view> FeedCallers::Users() const {
  std::set<std::string_view> users;
  for (const auto& [id, caller] : callers_) {
    if (caller.granted) users.insert(caller.granted->user);
  }
  return users;
}

const FeedCallers::Caller* FeedCallers::Find(std::uint64_t id) const {
  const auto it = callers_.find(id);
  return it == callers_.end() ? nullptr : &it->second;
}

const FeedCallers::Caller* FeedCallers::FindReader(const KeyRange& range, std::uint64_t& id) const {
  const auto reads = [&](const auto& caller) {
    return MayRead(caller.second.granted.get(), range);
  };
  auto it = callers_.find(id);
  if (it == callers_.end() || !reads(*it)) it = std::ranges::find_if(callers_, reads);
  if (it == callers_.end()) return nullptr;
  id = it->first;
  return &it->second;
}
}  // namespace holdfast::feed
