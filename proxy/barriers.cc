#include "proxy/barriers.h"

namespace holdfast::proxy {
namespace {
// On a short link, reads gather while one barrier is out. On a long one, several overlap.
constexpr Duration kSpacing = 2ms;
constexpr std::uint64_t kMaxOut = 128;
constexpr Duration kBarrierRetryDelay = 20ms;
}  // namespace

std::uint64_t Barriers::Ask() { return wanted_ = sent_ + 1; }

void Barriers::OnAnswer(std::uint64_t passed, std::uint64_t failed) {
  passed_ = std::max(passed_, std::min(passed, sent_));
  settled_ = std::max({settled_, passed_, std::min(failed, sent_)});
  if (failed > passed_) retry_at_ = context_.now + kBarrierRetryDelay;
}

void Barriers::Turn() {
  if (!waiting() || !uplink_.healthy() || uplink_.feed() == nullptr) return;
  if (settled_ < sent_) {
    if (wanted_ <= sent_ || sent_ - settled_ >= kMaxOut) return;
    if (!context_.Reached(sent_at_ + kSpacing)) return;
  }
  if (!context_.Reached(retry_at_)) return;
  uplink_.feed()->Out(0).set_barrier(++sent_);
  sent_at_ = context_.now;
}
}  // namespace holdfast::proxy
