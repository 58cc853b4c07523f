#pragma once
#include <cstdint>

#include "proxy/uplink.h"

namespace holdfast::proxy {
// Read barriers, each shared by all who asked before it left. They are numbered, and one that
// passes stands for all before it, so one that fails or is lost is simply followed by another.
class Barriers {
 public:
  Barriers(Context& context, Uplink& uplink) : context_(context), uplink_(uplink) {}

  // A barrier that has not left yet. One that has might have missed a write which was acknowledged
  // before this call.
  std::uint64_t Ask();
  // Whether the proxy's copy holds every write that was acknowledged before that Ask.
  [[nodiscard]] bool Passed(std::uint64_t number) const { return passed_ >= number; }
  [[nodiscard]] bool waiting() const { return !Passed(wanted_); }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }

  void OnAnswer(std::uint64_t passed, std::uint64_t failed);
  void OnLost() { settled_ = sent_; }
  void Turn();

 private:
  Context& context_;
  Uplink& uplink_;
  std::uint64_t wanted_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t settled_ = 0;  // Passed, failed or lost.
  std::uint64_t passed_ = 0;
  Instant sent_at_;
  Instant retry_at_;
};
}  // namespace holdfast::proxy
