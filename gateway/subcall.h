#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "gateway/backend.h"

namespace holdfast::gateway {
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

  struct Stream {
    std::function<void(const std::string&)> on_message;
    std::function<void(const Error&)> on_end;  // An end without an error counts as "stopped".
    std::function<bool()> has_room;            // May be empty.
  };
  // Opens a call that streams both ways, and sends its first request.
  void Open(Method method, std::string_view request, Stream stream);
  void Send(std::string_view request);
  // Stream::has_room has turned true.
  void NotifyRoom();

  void Cancel();
  // Of the last answer.
  [[nodiscard]] Duration staleness() const;
  // For an answer that does not parse.
  static Error Unreadable();

 private:
  class Inbox;
  void Start(Method method, std::string request, Stream stream, Duration limit);

  const Backend& backend_;
  std::shared_ptr<const Credentials> credentials_;
  bool require_leader_;
  std::shared_ptr<Inbox> call_;
};
}  // namespace holdfast::gateway
