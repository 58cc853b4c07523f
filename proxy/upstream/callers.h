#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/auth/identity.h"
#include "core/auth/rate_limit.h"
#include "proxy/upstream/upstream_connection.h"

namespace holdfast::proxy {
// What one user holds of the proxy's bounded pools, so that it cannot take them from the others.
struct Usage {
  static constexpr std::size_t kShare = 4;  // Each gets one part in this many.

  bool limited = false;  // False for root and while auth is off: then only calls are limited.
  RateLimit rate;        // Of the reads that the cache answers. Members count the others.
  std::size_t calls = 0;
  std::size_t call_bytes = 0;
  std::size_t relays = 0;
  std::size_t subscription_bytes = 0;
};

// One set of credentials, and what the upstream has said of them.
struct Caller {
  std::uint64_t id = 0;
  std::shared_ptr<const Credentials> credentials;
  // At most one of these. A refusal is final: the credentials are tried again as a new Caller.
  IdentityPtr identity;
  std::optional<Error> refusal;
  Instant expires = kNever;     // After this it starts nothing new, but its watches go on.
  Instant refresh_at = kNever;  // Its first use after this is reported upstream.

  // The generations of the feeds on which it was registered, and its identity asked for.
  std::uint64_t registered = 0;
  std::uint64_t asked = 0;
  Instant used;
  std::shared_ptr<Usage> usage = std::make_shared<Usage>();  // Its user's, once that is known.
};

using CallerPtr = std::shared_ptr<Caller>;

// The proxy's clients, by their credentials. It verifies nothing itself: the upstream identifies
// each, and from then on tells of changes to its rights in order with the changes to keys. A caller
// that nothing refers to is forgotten after ten idle minutes, or when room is needed.
class Callers {
 public:
  Callers(const Env& env, UpstreamConnection& upstream);

  // Fails if there are too many, or the credentials are absurdly large.
  Result<CallerPtr> Find(const std::shared_ptr<const Credentials>& credentials);
  // Whether Rights can answer. If not, it asks the upstream.
  bool Identify(Caller& caller);
  [[nodiscard]] Result<IdentityPtr> Rights(const Caller& caller) const;
  // The same, or null, without the cost of an error.
  [[nodiscard]] const Identity* KnownRights(const Caller& caller) const {
    return open_ ? everybody_.get() : caller.identity.get();
  }
  // Makes sure that the feed, which is open, knows its id.
  void Register(Caller& caller) { Register(caller, *upstream_.feed()); }
  // Null while auth is on, or that is not known yet. Otherwise, the rights that everybody has.
  [[nodiscard]] const Identity* everybody() const { return open_ ? everybody_.get() : nullptr; }

  void OnOpening(feed::FeedClient& client);
  // Returns whether anybody's rights changed.
  bool OnNotices(const holdfastpb::FeedDown& down, bool first);
  void OnReset();
  void Turn();
  [[nodiscard]] std::size_t size() const { return by_id_.size(); }

 private:
  void Register(Caller& caller, feed::FeedClient& client);
  void NoteUse(Caller& caller);
  // Returns whether the caller's rights changed.
  bool Grant(const holdfastpb::FeedGrant& grant, bool first);
  [[nodiscard]] bool Unusable(const Caller& caller) const;
  void Sweep(Instant idle_since);

  const Env& env_;
  UpstreamConnection& upstream_;
  IdentityPtr everybody_;
  bool open_ = false;
  std::map<std::uint64_t, CallerPtr> by_id_;
  std::map<std::string, std::weak_ptr<Caller>> by_key_;
  std::map<std::string, std::weak_ptr<Usage>> usage_by_user_;
  std::string key_;  // Reused.
  std::vector<std::uint64_t> forgotten_;
  std::size_t bytes_ = 0;
  std::uint64_t last_id_ = 0;
  Instant swept_;
};
}  // namespace holdfast::proxy
