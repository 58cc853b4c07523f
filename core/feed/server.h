#pragma once
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "core/feed/host.h"

namespace holdfastpb {
class DescribeResponse;
}  // namespace holdfastpb

// The feed: one stream between a proxy and its upstream, with batches of calls going up, and
// changes, rights, replies and ReadIndex answers coming down in the order in which they were
// applied. This is the serving end; feed_client.h has the other.
//
// A feed is sent only the changes in ranges that one of its callers may read. An idle one costs
// nothing per write. One with no room holds a position in the history, and loses the
// subscriptions that are compacted past it. It is ended when too many replies wait. Deterministic,
// and for one thread.
namespace holdfast::feed {
class ServedFeed;
struct FeedServerState;

class Server {
 public:
  // Forwarded calls go to `service`. The constructor calls only host.history().
  Server(Host& host, Service& service);
  ~Server();

  // Takes kFeed and kRelay.
  void Serve(CallPtr call);
  // At the end of each turn of the loop. Returns when it wants the next at the latest.
  Instant Turn(Instant now);

  // Takes the newest changes. Call it before the history drops any.
  void Dispatch();
  // Call these right after the event, before the history moves on.
  void AccessChanged();
  void SubscriptionsChanged();  // In their state or their compaction revision.
  void HistoryReplaced();
  // With Code::kDataLoss, the proxies also drop all that they were sent.
  void EndAll(const Error& error);

  // Fills in what members and proxies answer alike.
  void Survey(holdfastpb::SurveyResponse& out) const;
  void Describe(holdfastpb::DescribeResponse& out) const;
  [[nodiscard]] std::size_t size() const { return feeds_.size(); }

 private:
  void Relay(const CallPtr& call);
  void NoteState();

  std::unique_ptr<FeedServerState> server_;
  std::map<std::uint64_t, std::shared_ptr<ServedFeed>> feeds_;
  std::string latest_state_;  // Reused.
  std::uint64_t serial_ = 0;
  Instant next_sweep_ = kNever;
};
}  // namespace holdfast::feed
