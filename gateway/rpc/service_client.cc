#include "gateway/rpc/service_client.h"

#include <optional>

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

class FlatVisitor final : public AnswerVisitor {
 public:
  FlatVisitor(ServiceClient::FieldsHandler on_fields, std::function<void(const Status&)> on_end)
      : on_fields_(std::move(on_fields)), on_end_(std::move(on_end)) {}

  bool OnFields(std::uint32_t number, std::string_view fields) override {
    return on_fields_(number, fields);
  }
  void OnEnd(const Status& status) override { on_end_(status); }

 private:
  ServiceClient::FieldsHandler on_fields_;
  std::function<void(const Status&)> on_end_;
};

class WatchVisitor final : public AnswerVisitor {
 public:
  WatchVisitor(ServiceClient& service, ServiceClient::WatchHandlers handlers)
      : service_(service), handlers_(std::move(handlers)) {}

  void OnMessageBegin() override { head_.Clear(); }
  bool OnFields(std::uint32_t number, std::string_view fields) override {
    if (number == pb::WatchResponse::kEventsFieldNumber) return handlers_.on_events(head_, fields);
    return head_.MergeFromString(std::string(fields));
  }
  void OnMessageEnd() override {
    if (!head_.canceled() || head_.compact_revision() != 0) return handlers_.on_response(head_);
    service_.Cancel();
    handlers_.on_end(CancelReasonError(head_.cancel_reason()));
  }
  void OnEnd(const Status& status) override {
    handlers_.on_end(status.ok() ? Error(errors::kStopped) : status.error());
  }

 private:
  ServiceClient& service_;
  ServiceClient::WatchHandlers handlers_;
  pb::WatchResponse head_;
};
}  // namespace

// A call with a time limit, whose callbacks run from the loop.
class ServiceClient::DeferredCall : public Call, public std::enable_shared_from_this<DeferredCall> {
 public:
  DeferredCall(Loop& loop, CallInfo info, std::string request)
      : Call(std::move(info), std::move(request)), loop_(loop) {
    if (this->info().deadline == kNever) return;
    timer_.emplace(loop, [this] { TimeOut(); });
    timer_->Set(this->info().deadline);
  }

  virtual void OnClientRoom() {}
  // No callback runs after this.
  virtual void Silence() {
    timer_.reset();
    Cancel();
  }

 protected:
  Loop& loop_;
  std::optional<Timer> timer_;

 private:
  void TimeOut() {
    if (done()) return;
    const auto self = shared_from_this();
    Cancel();
    DoFinish(errors::kTimedOut.Because(
        "the cluster did not answer in time, and may have lost its majority; a write may still "
        "take effect"));
  }
};

class ServiceClient::AskCall final : public DeferredCall {
 public:
  AskCall(Loop& loop, CallInfo info, std::string request,
          std::function<void(Result<std::string>)> done)
      : DeferredCall(loop, std::move(info), std::move(request)), on_answer_(std::move(done)) {}

  void Silence() override {
    on_answer_ = nullptr;
    DeferredCall::Silence();
  }

 private:
  void DoSend(std::string_view message) override { Answer(std::string(message)); }
  void DoFinish(const Status& status) override {
    if (!answer_) Answer(status.ok() ? Error(errors::kStopped) : status.error());
  }

  void Answer(Result<std::string> answer) {
    if (answer_) return;
    answer_ = std::move(answer);
    loop_.DeferIfFree([this, self = shared_from_this()] {
      const auto on_answer = std::move(on_answer_);
      Silence();
      if (on_answer) on_answer(std::move(*answer_));
    });
  }

  std::function<void(Result<std::string>)> on_answer_;
  std::optional<Result<std::string>> answer_;
};

class ServiceClient::ReadCall final : public DeferredCall {
 public:
  ReadCall(Loop& loop, CallInfo info, std::string request, std::shared_ptr<AnswerVisitor> visitor,
           AnswerClient client)
      : DeferredCall(loop, std::move(info), std::move(request)),
        reader_(std::make_shared<AnswerReader>(loop, this->info().method, std::move(visitor),
                                               std::move(client), [this] {
                                                 const auto self = shared_from_this();
                                                 NotifyRoom();
                                               })) {}

  [[nodiscard]] bool HasRoom() const override { return !done() && reader_->HasRoom(); }
  void OnClientRoom() override { reader_->Resume(); }
  void Silence() override {
    reader_->Stop();
    DeferredCall::Silence();
  }

 private:
  void DoSend(std::string_view message) override { DoSendShared(message, {}); }
  void DoSendShared(std::string_view head, const SharedBytes& tail) override {
    timer_.reset();
    reader_->Add(head, tail);
  }
  void DoAnnounce(std::size_t size) override { reader_->Announce(size); }
  void DoFinish(const Status& status) override { reader_->End(status); }

  const std::shared_ptr<AnswerReader> reader_;
};

CallInfo CallerOf(Exchange& exchange) {
  CallInfo info;
  info.credentials = exchange.credentials();
  info.require_leader = exchange.request()[Field::kHasLeader] == "true";
  return info;
}

ServiceClient::ServiceClient(const Backend& backend, const CallInfo& caller, AnswerClient client)
    : backend_(backend),
      credentials_(caller.credentials),
      require_leader_(caller.require_leader),
      client_(std::move(client)) {}

CallInfo ServiceClient::Describe(Method method, Duration limit) const {
  const Instant deadline = limit == Duration::max() ? kNever : Now() + limit;
  CallInfo info{method, credentials_, deadline, require_leader_, {}};
  info.freshness = freshness_;
  return info;
}

void ServiceClient::Ask(Method method, std::string request,
                        std::function<void(Result<std::string>)> done, Duration limit) {
  Cancel();
  const bool streams = InfoOf(method).shape == CallShape::kBothStream;
  const std::string first = streams ? std::exchange(request, {}) : std::string();
  call_ = std::make_shared<AskCall>(backend_.loop, Describe(method, limit), std::move(request),
                                    std::move(done));
  backend_.service.Serve(call_);
  if (streams) call_->Deliver(first);
}

void ServiceClient::Revoke(std::int64_t lease, std::function<void(const Status&)> done) {
  pb::LeaseRevokeRequest request;
  request.set_id(lease);
  Ask(Method::kLeaseRevoke, request.SerializeAsString(),
      [done = std::move(done)](const Result<std::string>& answer) {
        done(answer.ok() ? Status() : answer.error());
      });
}

void ServiceClient::Read(Method method, std::string request,
                         std::shared_ptr<AnswerVisitor> visitor) {
  Cancel();
  client_.hold(0);  // An earlier call may have been left midway.
  CallInfo info = Describe(method, method == Method::kWatch ? Duration::max() : kHttpTimeout);
  info.takes_parts = true;
  call_ = std::make_shared<ReadCall>(backend_.loop, std::move(info), std::move(request),
                                     std::move(visitor), client_);
  backend_.service.Serve(call_);
}

void ServiceClient::Read(Method method, std::string request, FieldsHandler on_fields,
                         std::function<void(const Status&)> on_end) {
  Read(method, std::move(request),
       std::make_shared<FlatVisitor>(std::move(on_fields), std::move(on_end)));
}

void ServiceClient::Watch(const pb::WatchRequest& request, WatchHandlers handlers) {
  Read(Method::kWatch, {}, std::make_shared<WatchVisitor>(*this, std::move(handlers)));
  Send(request);
}

void ServiceClient::Send(const pb::WatchRequest& request) {
  if (call_) call_->Deliver(request.SerializeAsString());
}

void ServiceClient::NotifyRoom() {
  if (call_) call_->OnClientRoom();
}

void ServiceClient::Cancel() {
  if (const auto call = std::move(call_)) call->Silence();
}

Duration ServiceClient::staleness() const { return call_ ? call_->staleness() : Duration(); }
}  // namespace holdfast::gateway
