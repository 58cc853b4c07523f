#pragma once
#include <functional>
#include <map>
#include <vector>

#include "core/api/state_machine.h"
#include "core/health/failure_detector.h"

namespace holdfast {
// Asks the members that are in touch for what only they know: their links, proxies, certificates
// and use. It asks only when somebody looks, and each question at most twice a second however many
// do.
class PeerStatusCollector {
 public:
  // Further callers make do with the last answers.
  static constexpr std::size_t kMaxWaiting = 1024;
  // A member lists this many of its proxies to another, those that lag most, and counts the rest.
  static constexpr int kMaxProxies = 1000;
  // Different questions about use in half a second: in all, by root, and by any other user.
  static constexpr std::size_t kMaxRounds = 1024;
  static constexpr std::size_t kMaxRoundsOfRoot = 64;
  static constexpr std::size_t kMaxRoundsOfUser = 8;

  PeerStatusCollector(const Env& env, const raft::Raft& raft, const FailureDetector& peers,
                      PeerTransport& transport, const StateMachine& state)
      : env_(env), raft_(raft), peers_(peers), transport_(transport), state_(state) {}

  // `done` runs once all have answered, or after a second at most. It may run at once.
  void Ask(std::function<void()> done);
  // As Consensus::CollectUsage. The question is not empty.
  void AskUsage(std::string asker, const std::string& question, UsageAnswered done);
  void OnRequest(MemberId from, const peer::StatusRequest& status_request);
  void OnResponse(MemberId from, const peer::StatusResponse& status_response);
  void Flush();

  // Adds each member's links, proxies and certificates to a description that lists the members
  // already.
  void Describe(holdfastpb::DescribeResponse& out) const;

 private:
  // One question to all members.
  struct Round {
    std::uint64_t id = 0;  // Zero until it is first asked.
    Instant asked;
    std::string asker;
    std::vector<std::function<void()>> waiting;
    std::map<MemberId, peer::StatusResponse> responses;
  };

  [[nodiscard]] holdfastpb::DescribeResponse OwnPart() const;
  [[nodiscard]] peer::StatusResponse Respond(const peer::StatusRequest& status_request) const;
  [[nodiscard]] std::vector<UsageAnswer> UsageAnswers(const Round& round) const;
  void Join(Round& round, const std::string& question, std::function<void()> done);
  [[nodiscard]] bool Awaits(const Round& round) const;
  void DropOldRounds();

  const Env& env_;
  const raft::Raft& raft_;
  const FailureDetector& peers_;
  PeerTransport& transport_;
  const StateMachine& state_;
  std::uint64_t rounds_begun_ = 0;
  Round status_;
  std::map<std::string, Round> usage_;  // By question.
  std::vector<Round*> open_;            // Those for which somebody waits.
  Instant next_drop_;
};
}  // namespace holdfast
