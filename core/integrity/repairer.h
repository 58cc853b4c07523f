#pragma once
#include <vector>

#include "core/health/local_health.h"
#include "core/integrity/file_check.h"
#include "core/integrity/scrubber.h"
#include "core/integrity/verifier.h"

namespace holdfast {
// Acts on what the checks find. A wrong state is taken out of use at once and reloaded from a peer,
// while the member goes on storing entries and voting. A wrong file is replaced from the state.
class Repairer {
 public:
  Repairer(const MemberOptions& options, const Env& env, const storage::MemberIdentity& identity,
           RaftNode& node, StateMachine& state, const FailureDetector& peers, LocalHealth& health,
           PeerTransport& transport, EventLog& events)
      : options_(options),
        env_(env),
        node_(node),
        raft_(node.raft()),
        state_(state),
        peers_(peers),
        health_(health),
        transport_(transport),
        events_(events),
        checker_(raft_.self(), raft_.incarnation()),
        scrubber_(env, raft_, transport, state, checker_),
        verifier_(env, node, peers, transport),
        file_check_(env, identity, options.scrub_interval, raft_.now()),
        replayed_(raft_.committed()),
        last_scrub_(raft_.now()) {}

  // Repair.Resync and Repair.Verify.
  void Serve(const CallPtr& call);
  void OnMessage(MemberId from, const peer::PeerMessage& message);
  void OnApplied(const LogEntry& entry);
  void OnInstalled(const RaftNode::InstalledSnapshot& snapshot);
  // Each heartbeat.
  void Tick();
  // Each turn. Returns when it next wants one.
  Instant Flush();
  void Describe(holdfastpb::DescribeResponse& out) const { checker_.Describe(out); }
  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }

 private:
  static constexpr std::size_t kMaxResyncs = 16;
  struct Resync {
    CallPtr call;
    MemberId member{};
    std::uint64_t repairs = 0;  // Its count before.
  };
  Status BeginResync(const CallPtr& call);
  void TickResyncs();
  void BeginRepair(const std::string& cause, std::vector<MemberId> sources);
  void RequestSnapshot();
  void ProposeScrub(bool soon);
  void KeepFilesAside();

  const MemberOptions& options_;
  const Env& env_;
  RaftNode& node_;
  const raft::Raft& raft_;
  StateMachine& state_;
  const FailureDetector& peers_;
  LocalHealth& health_;
  PeerTransport& transport_;
  EventLog& events_;
  CorruptionChecker checker_;
  Scrubber scrubber_;
  Verifier verifier_;
  FileCheck file_check_;

  LogIndex replayed_;  // Scrub commands up to here are from before this run.
  Instant last_scrub_;
  Instant next_snapshot_;
  std::vector<Resync> resyncs_;
  std::string cause_;
  std::vector<MemberId> sources_;  // Empty for any.
  std::size_t attempts_ = 0;
  Instant next_request_;
  std::optional<Exit> exit_;
};
}  // namespace holdfast
