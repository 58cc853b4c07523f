#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "gateway/common/backend.h"
#include "gateway/http/exchange.h"
#include "gateway/rpc/answer_reader.h"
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
  // `caller` gives the credentials and require_leader. Read and Watch go at the pace of `client`.
  ServiceClient(const Backend& backend, const CallInfo& caller, AnswerClient client = {});
  ServiceClient(const Backend& backend, Exchange& exchange)
      : ServiceClient(backend, CallerOf(exchange), AnswerClient::Of(exchange)) {}
  ~ServiceClient() { Cancel(); }
  ServiceClient(const ServiceClient&) = delete;
  ServiceClient& operator=(const ServiceClient&) = delete;

  // Sends one request and takes one small answer, even if the method streams. Fails with "request
  // timed out" after `limit`.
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

  // For an answer that may be large. The time limit ends when the answer begins.
  void Read(Method method, std::string request, std::shared_ptr<AnswerVisitor> visitor);
  // The same, for a caller that enters no nested message; see FieldVisitor::OnFields.
  using FieldsHandler = std::function<bool(std::uint32_t number, std::string_view fields)>;
  void Read(Method method, std::string request, FieldsHandler on_fields,
            std::function<void(const Status&)> on_end);

  // Each `head` is a response without its events.
  struct WatchHandlers {
    // Gets a response's events a few at a time, as an encoded WatchResponse that has nothing else.
    // Returns false if they are malformed.
    std::function<bool(const pb::WatchResponse& head, std::string_view events)> on_events;
    // Follows the events of every response.
    std::function<void(const pb::WatchResponse& head)> on_response;
    // A watch that is cancelled ends with the reason as its error, but a compaction is a response
    // like any other.
    std::function<void(const Error&)> on_end;
  };
  // Opens a watch stream with its first request.
  void Watch(const pb::WatchRequest& request, WatchHandlers handlers);
  void Send(const pb::WatchRequest& request);
  // Says that the client has room again.
  void NotifyRoom();

  // For the calls that follow.
  void set_freshness(const Freshness& freshness) { freshness_ = freshness; }

  void Cancel();
  // The staleness of the last answer.
  [[nodiscard]] Duration staleness() const;
  static Error Unreadable() { return AnswerReader::Unreadable(); }

 private:
  class DeferredCall;
  class AskCall;
  class ReadCall;
  [[nodiscard]] CallInfo Describe(Method method, Duration limit) const;

  const Backend& backend_;
  std::shared_ptr<const Credentials> credentials_;
  bool require_leader_;
  Freshness freshness_;
  AnswerClient client_;
  std::shared_ptr<DeferredCall> call_;
};
}  // namespace holdfast::gateway
