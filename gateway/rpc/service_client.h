#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "gateway/common/backend.h"
#include "gateway/http/exchange.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
// Returns the credentials and require_leader of a request.
CallInfo CallerOf(Exchange& exchange);
// Whether the gateway answers this method itself: see gateway/locks.
inline bool IsLockOrElection(Method method) {
  return method >= Method::kLock && method <= Method::kResign;
}

// Calls the Service on a client's behalf, one call at a time. Callbacks run from the loop and never
// inside the Service, so they may make further calls or destroy this object. Destroying it, or
// starting another call, cancels the current call, whose callbacks then never run.
class ServiceClient {
 public:
  // `caller` gives the credentials and require_leader.
  ServiceClient(const Backend& backend, const CallInfo& caller);
  ~ServiceClient() { Cancel(); }
  ServiceClient(const ServiceClient&) = delete;
  ServiceClient& operator=(const ServiceClient&) = delete;

  // Sends one request and takes one answer, even if the method streams. Fails with "request timed
  // out" after `limit`.
  void Ask(Method method, std::string request, std::function<void(Result<std::string>)> done,
           Duration limit = kHttpTimeout);

  // The same for generated messages.
  template <typename Response, typename Message, typename Done>
  void Ask(Method method, const Message& request, Done done, Duration limit = kHttpTimeout) {
    Ask(
        method, request.SerializeAsString(),
        [done = std::move(done)](const Result<std::string>& answer) {
          Result<Response> parsed = answer.ok() ? Result<Response>(Response()) : answer.error();
          if (answer.ok() && !parsed->ParseFromString(*answer)) parsed = Unreadable();
          done(parsed);
        },
        limit);
  }

  void Revoke(std::int64_t lease, std::function<void(const Status&)> done);

  // Opens a watch stream with its first request. A watch that is cancelled ends with the reason as
  // its error, but a compaction is a response like any other. `has_room` may be empty.
  void Watch(const pb::WatchRequest& request, std::function<void(pb::WatchResponse&)> on_response,
             const std::function<void(const Error&)>& on_end, std::function<bool()> has_room);
  void Send(const pb::WatchRequest& request);
  // Says that `has_room` has turned true.
  void NotifyRoom();

  void Cancel();
  // The staleness of the last answer.
  [[nodiscard]] Duration staleness() const;
  // The error for an answer that does not parse.
  static Error Unreadable();

 private:
  struct Stream {
    std::function<void(const std::string&)> on_message;
    std::function<void(const Error&)> on_end;  // An end without an error counts as "stopped".
    std::function<bool()> has_room;
  };
  class DeferredCall;
  void Start(Method method, std::string request, Stream stream, Duration limit);

  const Backend& backend_;
  std::shared_ptr<const Credentials> credentials_;
  bool require_leader_;
  std::shared_ptr<DeferredCall> call_;
};
}  // namespace holdfast::gateway
