#include "core/api/service.h"

namespace holdfast {
// Each function holds the listener in a local, as a callback may end the call and so release it.

void Call::Finish(const Status& status) {
  if (std::exchange(done_, true)) return;
  if (const auto account = std::move(usage_.account)) account->OnEnd(*this, &status);
  const auto listener = std::move(listener_);
  DoFinish(status);
}

void Call::Evict(const Error& error) {
  if (done_) return;
  DoEvict();
  Finish(error);
}

void Call::DoSendShared(std::string_view head, const SharedBytes& tail) {
  if (head.empty()) return DoSend(tail.view());
  std::string message;
  message.reserve(head.size() + tail.size());
  DoSend(message.append(head).append(tail.view()));
}

void Call::Deliver(std::string_view message) {
  if (const auto listener = listener_) listener->OnMessage(message);
}

void Call::HalfClose() {
  if (const auto listener = listener_) listener->OnHalfClose();
}

void Call::NotifyRoom() {
  if (const auto listener = listener_) listener->OnRoom();
}

void Call::Cancel() {
  if (std::exchange(done_, true)) return;
  if (const auto account = std::move(usage_.account)) account->OnEnd(*this, nullptr);
  if (const auto listener = std::move(listener_)) listener->OnCancel();
}
}  // namespace holdfast
