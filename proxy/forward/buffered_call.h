#pragma once
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/api/errors.h"
#include "core/api/service.h"

namespace holdfast::proxy {
// A call that has not been handed to whatever will serve it. If it streams requests, up to 16 MiB
// of them are kept meanwhile.
class BufferedCall {
 public:
  explicit BufferedCall(CallPtr call) : call_(std::move(call)) {
    if (InfoOf(call_->info().method).shape != CallShape::kBothStream) return;
    input_ = std::make_shared<Input>(*call_);
    call_->Listen(input_);
  }

  [[nodiscard]] const CallPtr& call() const { return call_; }

  // Delivers what was kept, once the call has its real listener.
  void Replay() {
    const auto input = std::move(input_);
    if (!input) return;
    for (const std::string& message : std::exchange(input->messages, {})) call_->Deliver(message);
    if (input->closed) call_->HalfClose();
  }

 private:
  struct Input final : CallListener {
    explicit Input(Call& owner) : call(owner) {}
    void OnMessage(std::string_view message) override {
      bytes += sizeof(std::string) + message.size();
      if (bytes > (16 << 20)) return call.Finish(errors::kTooManyRequests);
      messages.emplace_back(message);
    }
    void OnHalfClose() override { closed = true; }

    Call& call;
    std::vector<std::string> messages;
    std::size_t bytes = 0;
    bool closed = false;
  };

  CallPtr call_;
  std::shared_ptr<Input> input_;
};
}  // namespace holdfast::proxy
