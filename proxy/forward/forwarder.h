#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "proxy/forward/client_session.h"
#include "proxy/forward/relay.h"
#include "proxy/forward/reply_parts.h"

namespace holdfast::proxy {
// Whether a call is bound to fail while there is no majority.
bool NeedsMajority(const Call& call);
// A max_stale of 0 is how a read says that it is linearizable.
inline bool AllowsOldCopy(const Freshness& freshness) {
  return freshness.given() && freshness.max_stale != Duration();
}

// Takes calls to the upstream, and to the next one if that is lost.
//
// A write goes under its user's session, so sending it again applies it no second time. It fails
// with errors::kTimedOut whenever it may have been applied, and with any other error only if that
// is its outcome or it was not. Calls wait out a failover, but not an outage. Beyond 16,384 calls
// or 128 MiB, or a quarter of that for one user, they are refused.
class Forwarder {
 public:
  Forwarder(const Env& env, UpstreamConnection& upstream, Callers& callers)
      : env_(env), upstream_(upstream), callers_(callers) {}

  // Takes a unary call, a server stream, or one renewal as a LeaseKeepAlive with a request. With
  // `large`, it goes straight to the second connection.
  void Forward(CallPtr call, bool large = false);

  void OnReply(const holdfastpb::FeedReply& reply);
  void OnLost();
  void OnReset();
  void Turn();

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  // Whether a call is under way that could not be sent again.
  [[nodiscard]] bool has_unmovable_call() const;
  [[nodiscard]] std::uint64_t forwarded() const { return last_id_; }
  [[nodiscard]] std::uint64_t retries() const { return retries_; }

 private:
  static constexpr Duration kRetryDelay = 20ms;

  enum class Place : std::uint8_t { kWaiting, kFeed, kRelay };
  struct Entry {
    CallPtr call;
    CallerPtr caller;
    std::shared_ptr<Usage> usage;  // In which it is counted.
    Idempotency idempotency{};
    Place place = Place::kWaiting;
    bool large = false;
    bool in_doubt = false;  // An earlier attempt may have been applied.
    int timeouts = 0;
    std::shared_ptr<ClientSession> session;
    std::uint64_t sequence = 0;
    Instant arrived;  // Or when its answer was cut off.
    Instant not_before;
    Revision at_least;  // What had been shown when it arrived.
    std::unique_ptr<ResumableRange> parts;
    std::unique_ptr<Relay> relay;
    std::unique_ptr<ReplyParts> reply;  // Once a write's answer has begun to come in parts.
  };
  using Entries = std::map<std::uint64_t, Entry>;
  using Position = Entries::iterator;

  void Admit(CallPtr call, CallerPtr caller, bool large);
  // Returns whether it is no longer waiting.
  bool TrySend(Position it);
  // Whether the write has its stamp, or is to go without.
  Result<bool> Stamp(Entry& entry);
  void SendOnFeed(std::uint64_t id, const Entry& entry);
  void OnReplyInParts(Position it, const holdfastpb::FeedReply& reply);
  void ReportTakenParts();
  void OnRelayed(Position it);
  void OnError(Position it, const Error& error);
  void Wait(Position it, Duration delay);
  void Withdraw(Position it);
  void Unstamp(Entry& entry);
  void Fail(Position it, const Error& error);
  // Returns its call.
  CallPtr Remove(Position it);
  void Sweep();

  const Env& env_;
  UpstreamConnection& upstream_;
  Callers& callers_;
  Entries entries_;
  std::vector<std::uint64_t> waiting_;
  std::vector<std::uint64_t> relays_ended_;
  std::set<std::uint64_t> replying_;  // The entries that have a `reply`.
  std::map<std::string, std::shared_ptr<ClientSession>> sessions_;  // By user.
  std::size_t bytes_ = 0;
  std::size_t relays_ = 0;
  std::uint64_t last_id_ = 0;
  std::uint64_t retries_ = 0;
  Method last_method_{};  // Of the last request put on the feed.
  Instant next_sweep_;
};
}  // namespace holdfast::proxy
