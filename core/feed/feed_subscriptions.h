#pragma once
#include <cstdint>
#include <list>
#include <map>
#include <set>
#include <string>

#include "core/feed/feed_callers.h"
#include "core/feed/feed_sender.h"

namespace holdfast::feed {
// The ranges whose changes one feed is sent. Each lasts while one of the feed's callers may read
// it.
class FeedSubscriptions {
 public:
  // `feed` is entered among the server's subscribers. What the proxy must hear goes to `notices`.
  FeedSubscriptions(FeedServerState& server, ServedFeed& feed, const FeedCallers& callers,
                    FeedSender& sender, std::string& notices)
      : server_(server), feed_(feed), callers_(callers), sender_(sender), notices_(notices) {}
  ~FeedSubscriptions();

  // Until the feed is `open`, the subscription waits for RequestAll.
  Status Add(const holdfastpb::FeedSubscription& wire, bool open);
  void Remove(std::uint64_t id);
  void RequestAll();
  // Starts those whose changes the host has begun to get, from after `position`.
  void StartLive(Revision position);
  // Ends those that no caller may read.
  void EndForbidden();
  // Tells the proxy of compactions. Fails if the host has lost a subscription.
  Status Review();
  // Sends as much as FeedSender::Flush does.
  Status Flush(std::int64_t& budget);

  [[nodiscard]] bool starting() const { return !pending_.empty(); }
  [[nodiscard]] bool waiting_for_host() const;

 private:
  struct Entry : Subscription {
    std::list<ServedFeed*>::iterator place;
  };

  void Request(Entry& entry, const FeedCallers::Caller* reader);
  void End(Entry& entry);

  FeedServerState& server_;
  ServedFeed& feed_;
  const FeedCallers& callers_;
  FeedSender& sender_;
  std::string& notices_;
  MemoryBudget budget_{server_, kMaxSubscriptionBytes};
  std::map<std::uint64_t, Entry> entries_;
  std::set<std::uint64_t> pending_;  // Requested from the host, and not yet started.
  std::set<std::uint64_t> ended_;    // These stay until the sender has passed their end.
};
}  // namespace holdfast::feed
