#include "proxy/upstream/read_index_batcher.h"

namespace holdfast::proxy {
namespace {
// On a short link, reads gather while one ReadIndex is out. On a long one, several overlap.
constexpr Duration kSpacing = 2ms;
constexpr std::uint64_t kMaxOut = 128;
constexpr Duration kReadIndexRetryDelay = 20ms;
}  // namespace

std::uint64_t ReadIndexBatcher::Ask() { return wanted_ = sent_ + 1; }

Duration ReadIndexBatcher::Age() const {
  return current_at_ == BootTime::min() ? Duration::max() : env_.boot_clock() - current_at_;
}

void ReadIndexBatcher::OnLost() {
  settled_ = sent_;
  unsettled_.clear();
}

void ReadIndexBatcher::OnAnswer(std::uint64_t passed, std::uint64_t failed) {
  if (passed > settled_ && passed <= sent_) current_at_ = unsettled_[passed - settled_ - 1];
  passed_ = std::max(passed_, std::min(passed, sent_));
  settled_ = std::max({settled_, passed_, std::min(failed, sent_)});
  while (unsettled_.size() > sent_ - settled_) unsettled_.pop_front();
  if (failed > passed_) retry_at_ = env_.now() + kReadIndexRetryDelay;
}

void ReadIndexBatcher::Turn() {
  if (!upstream_.healthy() || upstream_.feed() == nullptr) return;
  if (env_.clock.Reached(refreshes_.Due(env_.now()))) Ask();
  if (!waiting()) return;
  if (settled_ < sent_) {
    if (wanted_ <= sent_ || sent_ - settled_ >= kMaxOut) return;
    if (!env_.clock.Reached(sent_at_ + kSpacing)) return;
  }
  if (!env_.clock.Reached(retry_at_)) return;
  upstream_.feed()->Out(0).set_barrier(++sent_);
  sent_at_ = env_.now();
  unsettled_.push_back(env_.boot_clock ? env_.boot_clock() : BootTime::min());
  refreshes_.OnRequest(env_.now());
  env_.clock.Reached(refreshes_.Due(env_.now()));
}
}  // namespace holdfast::proxy
