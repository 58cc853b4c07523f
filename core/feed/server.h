#pragma once
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "core/feed/host.h"

namespace holdfastpb {
class DescribeResponse;
}  // namespace holdfastpb

// The feed: one stream between a proxy and its upstream, with batches of calls going up, and
// changes, rights, replies and barrier answers coming down in the order in which they were applied.
// This is the serving end; link.h has the other.
//
// A feed is sent only the changes in ranges that one of its callers may read. An idle one costs
// nothing per write. One with no room holds a position in the history, and loses the
// subscriptions that are compacted past it. It is ended when too many replies wait. Deterministic,
// and for one thread.
namespace holdfast::feed {
class ServedFeed;
struct Commons;

class Server {
 public:
  // Calls only host.history().
  explicit Server(Host& host);
  ~Server();

  // Takes kFeed and kRelay.
  void Serve(CallPtr call);
  // At the end of each turn of the loop. Returns when it wants the next at the latest.
  Instant Turn(Instant now);

  // Takes the newest changes. Call it before the history drops any.
  void Dispatch();
  // Call these right after the event, before the history moves on.
  void AccessChanged();
  void HoldsChanged();  // In their state or their compaction revision.
  void HistoryReplaced();
  void EndAll(const Error& error);

  void Describe(holdfastpb::DescribeResponse& out) const;
  [[nodiscard]] std::size_t size() const { return feeds_.size(); }

 private:
  void Relay(const CallPtr& call);
  void NoteState();

  std::unique_ptr<Commons> commons_;
  std::map<std::uint64_t, std::shared_ptr<ServedFeed>> feeds_;
  std::uint64_t serial_ = 0;
  Instant next_sweep_ = kNever;
};
}  // namespace holdfast::feed
