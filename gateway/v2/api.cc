#include "gateway/v2/api.h"

#include "core/api/errors.h"
#include "core/base/text.h"
#include "gateway/http/problem.h"
#include "gateway/v2/replies.h"

namespace holdfast::gateway::v2 {
namespace {
constexpr std::string_view kKeys = "/v2/keys";

bool IsForKeys(std::string_view path) {
  return path.starts_with(kKeys) && (path.size() == kKeys.size() || path[kKeys.size()] == '/');
}

// As in etcd, any other body is ignored.
bool HasForm(const RequestHead& request) {
  const std::string_view type = request[Field::kContentType];
  return (request.method() == "PUT" || request.method() == "POST") &&
         EqualsIgnoringCase(Trimmed(type.substr(0, type.find(';'))),
                            "application/x-www-form-urlencoded");
}

// Buffers the body, chooses the responder for the request, and then forwards to it.
class Dispatcher final : public Responder {
 public:
  Dispatcher(const Backend& backend, Exchange& exchange, PathLocks& locks)
      : backend_(backend), exchange_(exchange), locks_(locks), body_(backend) {
    exchange_.SetTimeout(Now() + backend.options.body_timeout);
    CheckSize(exchange.request().content_length());
  }

  void OnBody(std::string_view bytes) override {
    if (!CheckSize(body_.size() + bytes.size())) return;
    if (const Status status = body_.Append(bytes); !status.ok()) {
      RespondWithFailure(exchange_, status.error());
    }
  }

  void OnBodyEnd() override {
    exchange_.SetTimeout(kNever);
    call_ = Dispatch(body_.TakeAndKeepCounting());
    if (draining_) OnDrain();
  }

  void OnRoom() override {
    if (call_) call_->OnRoom();
  }

  void OnTimeout() override {
    if (call_) return call_->OnTimeout();
    RespondWithFailure(exchange_,
                       {{kInvalidForm.code, 408, kInvalidForm.message}, BodyTooSlow().message});
  }

  void OnDrain() override {
    draining_ = true;
    if (call_) call_->OnDrain();
  }

 private:
  bool CheckSize(std::uint64_t size) {
    // A form may spend three bytes on each one of the value.
    const std::size_t limit = 3 * backend_.options.max_request_bytes;
    if (size > limit) {
      RespondWithFailure(exchange_,
                         errors::kRequestTooLarge.Because("the body is larger than the limit of " +
                                                          std::to_string(limit) + " bytes"));
    }
    return size <= limit;
  }

  std::unique_ptr<Responder> Dispatch(std::string_view body) {
    const RequestHead& request = exchange_.request();
    if (!IsForKeys(request.path())) return ServeMembers(backend_, exchange_, body);
    if (!AllowMethods(exchange_, "HEAD,GET,PUT,POST,DELETE")) return nullptr;
    auto parsed = ParseQuery(request.method(), request.path().substr(kKeys.size()), request.query(),
                             HasForm(request) ? body : std::string_view());
    if (const Failure* failure = std::get_if<Failure>(&parsed)) {
      RespondWithFailure(exchange_, *failure);
      return nullptr;
    }
    KeysQuery query = std::get<KeysQuery>(std::move(parsed));
    if (query.wait) return ServeWait(backend_, exchange_, std::move(query));
    if (query.action == Action::kGet) return ServeRead(backend_, exchange_, std::move(query));
    return ServeWrite(backend_, exchange_, std::move(query), locks_);
  }

  const Backend& backend_;
  Exchange& exchange_;
  PathLocks& locks_;
  RequestBuffer body_;
  std::unique_ptr<Responder> call_;
  bool draining_ = false;
};
}  // namespace

std::unique_ptr<Responder> Route(const Backend& backend, PathLocks& locks, Exchange& exchange) {
  if (backend.options.enable_v2) return std::make_unique<Dispatcher>(backend, exchange, locks);
  return Rejected(exchange, {404, "etcd's v2 API is off; --enable-v2 turns it on"});
}
}  // namespace holdfast::gateway::v2
