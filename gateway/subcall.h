#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "gateway/backend.h"
#include "gateway/http/exchange.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
// Returns the credentials and require_leader of a request.
CallInfo CallerOf(Exchange& exchange);
// Whether the gateway answers this method itself: see gateway/locks.
inline bool IsRecipe(Method method) { return method >= Method::kLock && method <= Method::kResign; }

// A call that the gateway makes for a client, one at a time. Its callbacks run from the loop and
// never inside the Service, so they may make further calls or destroy the Subcall. Destroying it,
// or starting another call on it, cancels the call and silences its callbacks.
class Subcall {
 public:
  // `caller` gives the credentials and require_leader.
  Subcall(const Backend& backend, const CallInfo& caller);
  ~Subcall() { Cancel(); }
  Subcall(const Subcall&) = delete;
  Subcall& operator=(const Subcall&) = delete;

  // One request and one answer, of a stream too. Fails with "request timed out" after `limit`.
  void Ask(Method method, std::string request, std::function<void(Result<std::string>)> done,
           Duration limit = kHttpTimeout);

  // The same for generated messages.
  template <typename Response, typename Request, typename Done>
  void Ask(Method method, const Request& request, Done done, Duration limit = kHttpTimeout) {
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
  // Of the last answer.
  [[nodiscard]] Duration staleness() const;
  // For an answer that does not parse.
  static Error Unreadable();

 private:
  struct Stream {
    std::function<void(const std::string&)> on_message;
    std::function<void(const Error&)> on_end;  // An end without an error counts as "stopped".
    std::function<bool()> has_room;
  };
  class Inbox;
  void Start(Method method, std::string request, Stream stream, Duration limit);

  const Backend& backend_;
  std::shared_ptr<const Credentials> credentials_;
  bool require_leader_;
  std::shared_ptr<Inbox> call_;
};
}  // namespace holdfast::gateway
