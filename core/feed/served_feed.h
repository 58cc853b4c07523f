#pragma once
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/api/node.pb.h"
#include "core/feed/host.h"
#include "core/feed/outflow.h"
#include "core/feed/protocol.h"

// The inside of feed::Server.
namespace holdfast::feed {
class ServedFeed;

// What the feeds of one server have in common.
struct Commons {
  explicit Commons(Host& owner) : host(owner), dispatched(owner.history().revision()) {}

  Host& host;
  HostState state;
  std::uint64_t state_number = 1;  // Rises when `state` changes.
  Revision dispatched;
  RangeIndex<std::list<ServedFeed*>> subscribers;
  std::size_t weight = 0;         // Of all callers and subscriptions.
  std::size_t unsent_bytes = 0;   // Of all replies and notices that wait for room.
  std::size_t request_bytes = 0;  // Of all forwarded calls.
  std::vector<std::uint64_t> runnable;
  holdfastpb::FeedUp incoming;  // Reused, to spare allocations.
};

// Whether a proxy may send this method on a caller's behalf.
bool IsForwardable(const MethodInfo* method);
// Fails if the proxy takes the host for a member of another cluster. Zero expects none.
Status CheckCluster(Host& host, std::uint64_t expected);

// One proxy's feed: its callers, subscriptions and forwarded calls.
class ServedFeed : public CallListener, public std::enable_shared_from_this<ServedFeed> {
 public:
  ServedFeed(Commons& commons, std::uint64_t number, CallPtr call);

  void OnMessage(std::string_view message) override;
  void OnHalfClose() override { Fail(Error(Code::kCancelled, "holdfast: the proxy left")); }
  void OnRoom() override { Schedule(); }
  void OnCancel() override { Schedule(); }

  // Everything in the history must have been dispatched.
  void Run(std::int64_t& budget);
  // `serial` tells changes apart, as several subscriptions may lead to the same one.
  void Offer(const Change& change, std::uint64_t serial);
  // Tells the proxy of changed rights, and ends the subscriptions that no caller may have.
  void Recheck();
  void ReviewHolds();
  void Schedule();
  // Ends it in its next run.
  void Fail(const Error& error);
  // Whether the proxy has said nothing since the last time that this was asked.
  bool WasSilent() { return !std::exchange(heard_, false); }
  // Cancels its calls, and never touches the server again.
  void Close();

  [[nodiscard]] Call& call() const { return *call_; }
  void Describe(holdfastpb::ProxyView& out) const;

 private:
  class Forwarded;
  enum class Phase : std::uint8_t { kNew, kOpening, kWaiting, kIdentifying, kSubscribing, kOpen };
  struct Caller {
    std::shared_ptr<const Credentials> credentials;
    std::size_t weight = 0;
    bool asked = false;
    std::unique_ptr<KnownCaller> known;
    IdentityPtr told;  // Set while it is known.
  };
  struct Entry : Subscription {
    std::list<ServedFeed*>::iterator place;
  };
  using Entries = std::map<std::uint64_t, Entry>;

  // The opening, in served_feed.cc.
  Status Take(holdfastpb::FeedUp& up);
  Status Greet(const holdfastpb::FeedHello& hello);
  [[nodiscard]] bool CaughtUp() const;
  void Open();
  void Seal(Revision revision);
  // Forwarded calls, there too.
  Status Forward(holdfastpb::FeedUp& up);
  void Answer(std::uint64_t id, std::string_view body, const Status& status, bool use_relay);
  void AskBarrier(std::uint64_t number);
  // Takes a call out of calls_. Null if it is not there.
  std::shared_ptr<Forwarded> Release(std::uint64_t id);
  // Brings unsent_bytes_, and the server's total, up to date.
  void CountUnsent();
  [[nodiscard]] bool crowded() const;
  // Callers and subscriptions, in served_access.cc.
  // Counts `weight` in `own`, which must stay within `limit`, and in the server's total.
  Status Charge(std::size_t& own, std::size_t weight, std::size_t limit);
  void Refund(std::size_t& own, std::size_t weight);
  Status Introduce(const holdfastpb::FeedCaller& wire);
  void Identify(std::uint64_t id);
  void Tell(std::uint64_t id, Caller& caller, const Result<IdentityPtr>& identity);
  Status Subscribe(const holdfastpb::FeedSubscription& wire);
  [[nodiscard]] const Caller* FindReader(Entry& entry) const;
  void AskHold(Entries::iterator entry, const Caller* reader);
  // Starts the subscriptions whose holds have become live, from after `position`.
  void SettleHolds(Revision position);
  void End(Entries::iterator entry);
  void Erase(Entries::iterator entry);
  void Tell(std::uint64_t id, Revision since, Revision compacted);

  Commons* commons_;  // Null once closed.
  std::uint64_t number_;
  CallPtr call_;
  Outflow outflow_;
  holdfastpb::FeedHello hello_;
  Phase phase_ = Phase::kNew;
  // The opening's barrier, and identities that are being resolved. The opening waits for zero.
  std::size_t awaited_ = 0;

  std::map<std::uint64_t, Caller> callers_;
  std::size_t caller_bytes_ = 0;
  Entries subscriptions_;
  std::size_t subscription_bytes_ = 0;
  std::set<std::uint64_t> pending_;  // Subscriptions whose holds are.
  std::set<std::uint64_t> ended_;    // Those that stay until the outflow has passed their end.
  std::map<std::uint64_t, std::shared_ptr<Forwarded>> calls_;
  std::vector<std::shared_ptr<Forwarded>> answered_;

  std::string notices_;  // Not yet posted.
  std::size_t unsent_bytes_ = 0;
  std::uint64_t passed_barrier_ = 0;
  std::uint64_t failed_barrier_ = 0;
  std::size_t barriers_ = 0;
  std::uint64_t state_told_ = 0;
  std::uint64_t last_offer_ = 0;
  std::optional<Error> fault_;
  bool pinged_ = false;
  bool heard_ = true;
  bool scheduled_ = false;
};

inline Error Breach(std::string detail) {
  return {Code::kInvalidArgument, "holdfast: the proxy broke the feed's protocol",
          std::move(detail)};
}
}  // namespace holdfast::feed
