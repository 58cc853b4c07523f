#include "gateway/rpc/service_client.h"

#include <optional>
#include <vector>

#include "core/api/code_names.h"
#include "core/api/errors.h"

namespace holdfast::gateway {
namespace {
// etcd puts the error in the reason as gRPC's Go library prints it.
Error CancelReasonError(std::string_view reason) {
  for (std::size_t code = 1; code < kCodeNames.size(); ++code) {
    const std::string prefix = "rpc error: code = " + std::string(kCodeNames[code]) + " desc = ";
    if (reason.starts_with(prefix)) {
      return {static_cast<Code>(code), std::string(reason.substr(prefix.size()))};
    }
  }
  return {Code::kUnavailable, "the watch was cancelled", std::string(reason)};
}
}  // namespace

// Holds the Service's messages and status, and delivers them at the end of the loop's turn.
class ServiceClient::DeferredCall final : public Call,
                                          public std::enable_shared_from_this<DeferredCall> {
 public:
  DeferredCall(Loop& loop, CallInfo info, std::string request, Stream stream)
      : Call(std::move(info), std::move(request)), loop_(loop), stream_(std::move(stream)) {
    if (this->info().deadline == kNever) return;
    timer_.emplace(loop, [this] { TimeOut(); });
    timer_->Set(this->info().deadline);
  }

  [[nodiscard]] bool HasRoom() const override {
    constexpr std::size_t kRoomBytes = std::size_t{128} * 1024;
    const bool room =
        !done() && held_bytes_ < kRoomBytes && (!stream_.has_room || stream_.has_room());
    wants_room_ |= !room;
    return room;
  }

  void OfferRoom() {
    if (std::exchange(wants_room_, false) && HasRoom()) NotifyRoom();
  }

  void Silence() {
    silent_ = true;
    timer_.reset();
    Cancel();
  }

 private:
  void DoSend(std::string_view message) override {
    held_bytes_ += message.size();
    messages_.emplace_back(message);
    DeliverLater();
  }

  void DoFinish(const Status& status) override {
    end_ = status.ok() ? Error(errors::kStopped) : status.error();
    DeliverLater();
  }

  void TimeOut() {
    if (done()) return;
    const auto self = shared_from_this();
    Cancel();
    DoFinish(errors::kTimedOut.Because(
        "the cluster did not answer in time, and may have lost its majority; a write may still "
        "take effect"));
  }

  void DeliverLater() {
    if (std::exchange(due_, true)) return;
    loop_.Defer([self = shared_from_this()] { self->DeliverHeld(); });
  }

  void DeliverHeld() {
    due_ = false;
    held_bytes_ = 0;
    const std::optional<Error> end = std::exchange(end_, std::nullopt);
    for (const std::string& message : std::exchange(messages_, {})) {
      if (!silent_) stream_.on_message(message);
    }
    if (end && !std::exchange(silent_, true)) stream_.on_end(*end);
    if (!silent_) OfferRoom();
  }

  Loop& loop_;
  Stream stream_;
  std::optional<Timer> timer_;
  std::vector<std::string> messages_;
  std::size_t held_bytes_ = 0;
  std::optional<Error> end_;
  mutable bool wants_room_ = false;
  bool due_ = false;
  bool silent_ = false;
};

CallInfo CallerOf(Exchange& exchange) {
  CallInfo info;
  info.credentials = exchange.credentials();
  info.require_leader = exchange.request()[Field::kHasLeader] == "true";
  return info;
}

ServiceClient::ServiceClient(const Backend& backend, const CallInfo& caller)
    : backend_(backend), credentials_(caller.credentials), require_leader_(caller.require_leader) {}

void ServiceClient::Ask(Method method, std::string request,
                        std::function<void(Result<std::string>)> done, Duration limit) {
  const auto shared = std::make_shared<decltype(done)>(std::move(done));
  const auto finish = [this, shared](Result<std::string> answer) {
    call_->Silence();
    (*shared)(std::move(answer));
  };
  Start(method, std::move(request), {finish, finish, nullptr}, limit);
}

void ServiceClient::Revoke(std::int64_t lease, std::function<void(const Status&)> done) {
  pb::LeaseRevokeRequest request;
  request.set_id(lease);
  Ask(Method::kLeaseRevoke, request.SerializeAsString(),
      [done = std::move(done)](const Result<std::string>& answer) {
        done(answer.ok() ? Status() : answer.error());
      });
}

void ServiceClient::Watch(const pb::WatchRequest& request,
                          std::function<void(pb::WatchResponse&)> on_response,
                          const std::function<void(const Error&)>& on_end,
                          std::function<bool()> has_room) {
  const auto on_message = [on_response = std::move(on_response), on_end](const std::string& bytes) {
    pb::WatchResponse response;
    if (!response.ParseFromString(bytes)) return on_end(Unreadable());
    const bool cancelled = response.canceled() && response.compact_revision() == 0;
    cancelled ? on_end(CancelReasonError(response.cancel_reason())) : on_response(response);
  };
  Start(Method::kWatch, request.SerializeAsString(), {on_message, on_end, std::move(has_room)},
        Duration::max());
}

void ServiceClient::Start(Method method, std::string request, Stream stream, Duration limit) {
  Cancel();
  const Instant deadline = limit == Duration::max() ? kNever : Now() + limit;
  const bool streams = InfoOf(method).shape == CallShape::kBothStream;
  const std::string first = streams ? std::exchange(request, {}) : std::string();
  call_ = std::make_shared<DeferredCall>(
      backend_.loop, CallInfo{method, credentials_, deadline, require_leader_, {}},
      std::move(request), std::move(stream));
  backend_.service.Serve(call_);
  if (streams) call_->Deliver(first);
}

void ServiceClient::Send(const pb::WatchRequest& request) {
  if (call_) call_->Deliver(request.SerializeAsString());
}

void ServiceClient::NotifyRoom() {
  if (call_) call_->OfferRoom();
}

void ServiceClient::Cancel() {
  if (const auto call = std::move(call_)) call->Silence();
}

Duration ServiceClient::staleness() const { return call_ ? call_->staleness() : Duration(); }

Error ServiceClient::Unreadable() {
  return {Code::kInternal, "the cluster's answer could not be read"};
}
}  // namespace holdfast::gateway
