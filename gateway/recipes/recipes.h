#pragma once
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "core/api/etcd/kv.pb.h"
#include "core/api/service.h"
#include "core/base/ids.h"
#include "gateway/backend.h"

// Locks and elections, built from transactions and watches with the caller's own credentials.
//
// Both are a queue of leased keys, NAME/LEASE, in which the oldest key has won. That is the layout
// of etcd's client libraries, so their locks and ours exclude each other.
namespace holdfast::gateway {
// Which lock or election to wait for, and on what terms.
struct Bid {
  std::string name;
  LeaseId lease = kNoLease;
  // With no lease, one of this many seconds is granted, and renewed for as long as the bid waits.
  std::int64_t ttl = 60;
  std::optional<std::string> value;  // None keeps that of a key which is already there.
  Instant give_up = kNever;          // The outcome is then kStillHeld.
};

// The bid was at the front, with its key and its lease in place, when `won_header` was made.
struct Win {
  std::string key;
  Revision created;  // Of the key. Each winner's is above the last one's: a fencing token.
  LeaseId lease = kNoLease;
  std::string queued_header;  // Encoded ResponseHeaders.
  std::string won_header;
};

inline constexpr ErrorKind kStillHeld{Code::kAborted, "holdfast: the lock is held by another"};
inline constexpr ErrorKind kPlaceLost{Code::kFailedPrecondition, "mutex: session is expired"};

std::string QueueKey(std::string_view name, LeaseId lease);
// Reads the key at the front.
etcdserverpb::RangeRequest FrontRequest(std::string_view name);

class Contender;

// Adds Lock and Election to a Service, and passes every other call on.
class Recipes final : public Service {
 public:
  explicit Recipes(const Backend& backend) : backend_(backend) {}

  void Serve(CallPtr call) override;
  // `done` runs from the loop. Dropping the result before then gives up the place in the queue.
  [[nodiscard]] std::shared_ptr<void> Contend(const CallInfo& caller, Bid bid,
                                              std::function<void(const Result<Win>&)> done);
  // Whether no bid is waiting or being cleaned up.
  [[nodiscard]] bool idle() const { return contenders_.empty(); }

 private:
  const Backend backend_;
  std::list<std::shared_ptr<Contender>> contenders_;
};
}  // namespace holdfast::gateway
