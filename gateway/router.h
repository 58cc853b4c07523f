#pragma once
#include <memory>

#include "gateway/common/backend.h"
#include "gateway/http/client_connection.h"
#include "gateway/locks/lock_election_service.h"
#include "gateway/long_call_queue.h"
#include "gateway/v2/path_locks.h"

namespace holdfast::gateway {
// Passes each request to the API that its path names, after the checks in browser_guard.h.
class Router {
 public:
  explicit Router(const Backend& backend);

  // Returns null if it has answered the request itself.
  std::unique_ptr<Responder> Route(Exchange& exchange, const ListenPort& port);
  // Whether no lock waiter is left, not even one that is removing its key.
  [[nodiscard]] bool idle() const { return locks_.idle(); }

 private:
  std::unique_ptr<Responder> RouteNow(Exchange& exchange, const ListenPort& port);

  LockElectionService locks_;
  const Backend backend_;  // Its Service is the one above, which adds Lock and Election.
  v2::PathLocks v2_locks_;
  LongCallQueue long_calls_;
};
}  // namespace holdfast::gateway
