#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "core/api/service.h"

namespace holdfast {
// A call that this process makes. Cancel it to be sure of no further callback.
class LocalCall final : public Call {
 public:
  struct Handlers {
    std::function<void(std::string_view)> message{};
    std::function<void(const Status&)> finish{};
    std::function<bool()> has_room{};             // Always, if there is none.
    std::function<void(std::size_t)> announce{};  // For a call that takes parts.
    // If there is none, `message` gets the two joined.
    std::function<void(std::string_view, const SharedBytes&)> shared_message{};
  };

  LocalCall(CallInfo info, std::string request, Handlers handlers)
      : Call(std::move(info), std::move(request)), handlers_(std::move(handlers)) {}

  [[nodiscard]] bool HasRoom() const override {
    return done() || !handlers_.has_room || handlers_.has_room();
  }

 private:
  void DoSend(std::string_view message) override { handlers_.message(message); }
  void DoSendShared(std::string_view head, const SharedBytes& tail) override {
    handlers_.shared_message ? handlers_.shared_message(head, tail)
                             : Call::DoSendShared(head, tail);
  }
  void DoAnnounce(std::size_t size) override { handlers_.announce(size); }
  void DoFinish(const Status& status) override { handlers_.finish(status); }

  Handlers handlers_;
};

// A local call with one answer, which it keeps for its maker to pick up.
class UnaryCall final : public Call {
 public:
  UnaryCall(CallInfo info, std::string request, std::function<void()> ended)
      : Call(std::move(info), std::move(request)), ended_(std::move(ended)) {}

  // Once it has ended.
  [[nodiscard]] const Status& status() const { return status_; }
  [[nodiscard]] const std::string& answer() const { return answer_; }

 private:
  void DoSend(std::string_view message) override { answer_ = message; }
  void DoFinish(const Status& status) override {
    status_ = status;
    ended_();
  }

  std::function<void()> ended_;
  Status status_;
  std::string answer_;
};

// Passes what the caller of one call does on to another call, made on its behalf.
class ForwardingListener final : public CallListener {
 public:
  explicit ForwardingListener(CallPtr inner) : inner_(std::move(inner)) {}

  void OnMessage(std::string_view message) override { inner_->Deliver(message); }
  void OnHalfClose() override { inner_->HalfClose(); }
  void OnRoom() override { inner_->NotifyRoom(); }
  void OnCancel() override { inner_->Cancel(); }

 private:
  CallPtr inner_;
};

inline CallInfo InfoFor(Method method, std::shared_ptr<const Credentials> credentials) {
  CallInfo info;
  info.method = method;
  info.credentials = std::move(credentials);
  return info;
}
}  // namespace holdfast
