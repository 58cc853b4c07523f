#include "proxy/upstream/read_index_batcher.h"

namespace holdfast::proxy {
namespace {
// On a short link, reads gather while one ReadIndex is out. On a long one, several overlap.
constexpr Duration kSpacing = 2ms;
constexpr std::uint64_t kMaxOut = 128;
constexpr Duration kReadIndexRetryDelay = 20ms;
}  // namespace

std::uint64_t ReadIndexBatcher::Ask() { return wanted_ = sent_ + 1; }

void ReadIndexBatcher::OnAnswer(std::uint64_t passed, std::uint64_t failed) {
  passed_ = std::max(passed_, std::min(passed, sent_));
  settled_ = std::max({settled_, passed_, std::min(failed, sent_)});
  if (failed > passed_) retry_at_ = env_.now() + kReadIndexRetryDelay;
}

void ReadIndexBatcher::Turn() {
  if (!waiting() || !upstream_.healthy() || upstream_.feed() == nullptr) return;
  if (settled_ < sent_) {
    if (wanted_ <= sent_ || sent_ - settled_ >= kMaxOut) return;
    if (!env_.clock.Reached(sent_at_ + kSpacing)) return;
  }
  if (!env_.clock.Reached(retry_at_)) return;
  upstream_.feed()->Out(0).set_barrier(++sent_);
  sent_at_ = env_.now();
}
}  // namespace holdfast::proxy
