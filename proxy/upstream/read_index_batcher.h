#pragma once
#include <cstdint>

#include "proxy/upstream/upstream_connection.h"

namespace holdfast::proxy {
// Batches ReadIndex requests (thesis, 6.4): each is shared by all who asked before it left. They
// are numbered, and one that passes stands for all before it, so one that fails or is lost is
// simply followed by another.
class ReadIndexBatcher {
 public:
  ReadIndexBatcher(const Env& env, UpstreamConnection& upstream) : env_(env), upstream_(upstream) {}

  // Returns the number of a request that has not left yet. One that has might miss a write that was
  // acknowledged before this call.
  std::uint64_t Ask();
  // Whether the proxy's copy holds every write that was acknowledged before that Ask.
  [[nodiscard]] bool Passed(std::uint64_t number) const { return passed_ >= number; }
  [[nodiscard]] bool waiting() const { return !Passed(wanted_); }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }

  void OnAnswer(std::uint64_t passed, std::uint64_t failed);
  void OnLost() { settled_ = sent_; }
  void Turn();

 private:
  const Env& env_;
  UpstreamConnection& upstream_;
  std::uint64_t wanted_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t settled_ = 0;  // Passed, failed or lost.
  std::uint64_t passed_ = 0;
  Instant sent_at_;
  Instant retry_at_;
};
}  // namespace holdfast::proxy
