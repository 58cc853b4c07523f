#pragma once
#include <functional>
#include <map>
#include <vector>

#include "core/api/state_machine.h"
#include "core/health/failure_detector.h"

namespace holdfast {
// Asks the members that are in touch for what only they know: their links, proxies and
// certificates. It asks only when somebody looks, and at most twice a second however many do.
class PeerStatusCollector {
 public:
  // Further callers make do with the last answers.
  static constexpr std::size_t kMaxWaiting = 1024;
  // A member lists this many of its proxies to another, those that lag most, and counts the rest.
  static constexpr int kMaxProxies = 1000;

  PeerStatusCollector(const Env& env, const raft::Raft& raft, const FailureDetector& peers,
                      PeerTransport& transport, const StateMachine& state)
      : env_(env), raft_(raft), peers_(peers), transport_(transport), state_(state) {}

  // `done` runs once all have answered, or after a second at most. It may run at once.
  void Ask(std::function<void()> done);
  void OnRequest(MemberId from, const peer::StatusRequest& status_request);
  void OnResponse(MemberId from, const peer::StatusResponse& status_response);
  void Flush();

  // Adds each member's links, proxies and certificates to a description that lists the members
  // already.
  void Describe(holdfastpb::DescribeResponse& out) const;

 private:
  [[nodiscard]] holdfastpb::DescribeResponse OwnPart() const;
  [[nodiscard]] bool Awaits() const;

  const Env& env_;
  const raft::Raft& raft_;
  const FailureDetector& peers_;
  PeerTransport& transport_;
  const StateMachine& state_;
  std::uint64_t round_ = 0;
  Instant asked_;
  std::vector<std::function<void()>> waiting_;
  std::map<MemberId, std::string> responses_;  // Of the latest round.
};
}  // namespace holdfast
