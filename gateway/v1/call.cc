#include "gateway/v1/call.h"

#include "core/api/errors.h"

namespace holdfast::gateway {
namespace {
class FlatWriter final : public FieldVisitor {
 public:
  explicit FlatWriter(ServiceClient::FieldsHandler write) : write_(std::move(write)) {}
  bool OnFields(std::uint32_t number, std::string_view fields) override {
    return write_(number, fields);
  }

 private:
  ServiceClient::FieldsHandler write_;
};
}  // namespace

// Sends what a writer makes of an answer, or else the error.
class V1Call::Streamer final : public AnswerVisitor {
 public:
  Streamer(V1Call& call, std::shared_ptr<FieldVisitor> writer, std::function<void()> close)
      : call_(call), writer_(std::move(writer)), close_(std::move(close)) {}

  void OnMessageBegin() override { AddAge(call_.exchange_, call_.service_.staleness()); }
  [[nodiscard]] bool Enters(std::uint32_t number, std::size_t size) const override {
    return writer_->Enters(number, size);
  }
  bool Enter(std::uint32_t number) override { return writer_->Enter(number); }
  void Leave() override { writer_->Leave(); }
  bool OnFields(std::uint32_t number, std::string_view fields) override {
    if (!writer_->OnFields(number, fields)) return false;
    call_.answer_.Flush();
    return true;
  }

  void OnEnd(const Status& status) override {
    call_.service_.Cancel();
    if (status.ok()) {
      close_();
      if (call_.route_.answer != kExportSchema) call_.json() += '\n';
      return call_.answer_.End();
    }
    if (!call_.answer_.begun()) return call_.Refuse(status.error());
    call_.answer_.EndWithError("{" + Problem(status.error()).Members() + "}\n");
  }

 private:
  V1Call& call_;
  std::shared_ptr<FieldVisitor> writer_;
  std::function<void()> close_;
};

V1Call::V1Call(const Backend& backend, LockElectionService& locks, Exchange& exchange,
               const Route& route, Arguments arguments)
    : backend_(backend),
      locks_(locks),
      exchange_(exchange),
      route_(route),
      arguments_(std::move(arguments)),
      body_(backend),
      answer_(exchange,
              route.answer == kExportSchema ? "application/x-ndjson" : "application/json"),
      service_(backend, exchange) {
  exchange_.SetTimeout(Now() + backend.options.body_timeout);
  CheckSize(exchange.request().content_length());
}

bool V1Call::CheckSize(std::uint64_t size) {
  // A parameter that was sent with curl's -d must not be lost in silence.
  if (route_.body.empty() && size > 0) {
    Refuse({400, "this request takes no body; its parameters go in the URL, after a ?"});
    return false;
  }
  const std::size_t limit =
      route_.body == kBytesSchema ? backend_.options.max_request_bytes : backend_.max_json_bytes();
  if (size > limit)
    Refuse({413, "the body is larger than the limit of " + std::to_string(limit) + " bytes"});
  return size <= limit;
}

void V1Call::OnBody(std::string_view bytes) {
  if (!CheckSize(body_.size() + bytes.size())) return;
  const Status status = body_.Append(bytes, exchange_.request().content_length());
  if (!status.ok()) Refuse(status.error());
}

void V1Call::OnBodyEnd() {
  exchange_.SetTimeout(kNever);
  Run();
  if (draining_) OnDrain();
}

void V1Call::Run() {
  const std::optional<std::string_view> name = arguments_.NextTime();
  if (!name) return route_.run(*this);
  const bool lists =
      route_.run == GetKeys &&
      (arguments_.Flag("keys") || arguments_.Flag("count") || arguments_.Text("separator"));
  const bool prefix = lists || arguments_.Flag("prefix") || route_.run == ExportKeys;
  service_.Ask<holdfastpb::RevisionAtResponse>(
      Method::kRevisionAt, arguments_.QuestionFor(*name, prefix),
      [this, name = *name](const auto& answer) {
        // If the time is before the history begins, all of the history follows it.
        const bool lower_bound = name == "from" || name == "after";
        if (!answer.ok() && !(lower_bound && answer.error() == errors::kCompacted)) {
          return Refuse(answer.error());
        }
        arguments_.Resolve(name, answer.ok() ? answer->revision() : 0);
        Run();
      });
}

void V1Call::OnTimeout() { Refuse({408, BodyTooSlow().message}); }

void V1Call::OnDrain() {
  draining_ = true;
  if (std::exchange(waiter_, nullptr)) Refuse(Error(errors::kStopped));
}

void V1Call::Stream(Method method, const google::protobuf::MessageLite& request,
                    std::shared_ptr<FieldVisitor> writer, std::function<void()> close) {
  service_.Read(method, request.SerializeAsString(),
                std::make_shared<Streamer>(*this, std::move(writer), std::move(close)));
}

void V1Call::Stream(Method method, const google::protobuf::MessageLite& request,
                    ServiceClient::FieldsHandler writer, std::function<void()> close) {
  Stream(method, request, std::make_shared<FlatWriter>(std::move(writer)), std::move(close));
}

void V1Call::Reply(std::string json) {
  AddAge(exchange_, service_.staleness());
  exchange_.Respond(200, "application/json", json += '\n');
}
}  // namespace holdfast::gateway
