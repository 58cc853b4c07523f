#pragma once
#include <cstddef>
#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "core/api/errors.h"
#include "core/api/feed.pb.h"
#include "core/feed/host.h"
#include "core/watch/range_index.h"

namespace holdfast::feed {
class ServedFeed;

// What the feeds of one server have in common.
struct FeedServerState {
  FeedServerState(Host& owner, Service& calls)
      : host(owner), service(calls), dispatched(owner.history().revision()) {}

  Host& host;
  Service& service;                          // Takes the forwarded calls.
  std::string state;                         // The host's, encoded.
  std::uint64_t state_number = 1;            // Rises when `state` or `trust` changes.
  std::shared_ptr<const std::string> trust;  // The host's.
  Revision dispatched;
  RangeIndex<std::list<ServedFeed*>> subscribers;
  std::size_t weight = 0;         // Of all callers and subscriptions.
  std::size_t unsent_bytes = 0;   // Of all replies and notices that wait for room.
  std::size_t request_bytes = 0;  // Of all forwarded calls.
  std::vector<std::uint64_t> runnable;
  holdfastpb::FeedUp incoming;  // Reused, to spare allocations.
};

inline Error ProtocolError(std::string detail) {
  return {Code::kInvalidArgument, "holdfast: the proxy broke the feed's protocol",
          std::move(detail)};
}

// The weight of one feed's callers, or of its subscriptions, which also counts in the server's.
class MemoryBudget {
 public:
  MemoryBudget(FeedServerState& server, std::size_t limit) : total_(server.weight), limit_(limit) {}
  ~MemoryBudget() { total_ -= used_; }

  Status Charge(std::size_t weight) {
    used_ += weight;
    total_ += weight;
    if (used_ > 2 * limit_) return ProtocolError("too many callers or subscriptions");
    if (used_ <= kSmallWeight || total_ <= kMaxTotalWeight) return {};
    return errors::kTooManyRequests.Because(
        "the feeds here have too many callers or subscriptions");
  }
  void Release(std::size_t weight) {
    used_ -= weight;
    total_ -= weight;
  }

 private:
  // Beyond this in all, only modest feeds may grow, so that greedy ones cannot keep them out.
  static constexpr std::size_t kMaxTotalWeight = 1 << 30;
  static constexpr std::size_t kSmallWeight = 64 << 10;

  std::size_t& total_;
  std::size_t limit_;
  std::size_t used_ = 0;
};
}  // namespace holdfast::feed
