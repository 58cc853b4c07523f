#pragma once
#include <functional>
#include <optional>

#include "core/diagnostics/backup_report.h"
#include "core/diagnostics/event_gossip.h"
#include "core/diagnostics/event_recorder.h"
#include "core/diagnostics/metrics.h"
#include "core/diagnostics/peer_status_collector.h"

namespace holdfast {
// What a member shows of itself and its cluster: status, metrics and events. Nothing that a cluster
// decides rests on it.
class Diagnostics {
 public:
  Diagnostics(const MemberOptions& options, const Env& env, const RaftNode& node,
              const StateMachine& state, const FailureDetector& peers, const LocalHealth& health,
              PeerTransport& transport, EventLog& events);

  // It sees a Raft message before Raft does.
  void OnMessage(const Envelope& envelope);
  // Call it before LocalHealth is given the report's problem.
  void OnBackup(const BackupReport& report);
  // Last in each turn. `exit` is set in the member's last turn.
  void Flush(const std::optional<Exit>& exit);

  // As in Consensus.
  void Describe(holdfastpb::DescribeResponse& out) const { DescribeCluster(view_, out); }
  void Measure(holdfastpb::MetricsResponse& out) const;
  void CollectPeerStatus(std::function<void()> done) { collector_.Ask(std::move(done)); }
  void DescribePeerStatus(holdfastpb::DescribeResponse& out) const { collector_.Describe(out); }
  void CollectUsage(std::string asker, const std::string& question, UsageAnswered done) {
    collector_.AskUsage(std::move(asker), question, std::move(done));
  }
  void ListEvents(const holdfastpb::EventsRequest& request, holdfastpb::EventsResponse& out) const;

 private:
  const Env& env_;
  const raft::Raft& raft_;
  EventLog& events_;
  const ReplicaView view_;
  EventRecorder recorder_;
  EventGossip gossip_;
  PeerStatusCollector collector_;
  ReplicaCounters counters_;
  std::optional<LogIndex> zones_checked_at_;
  std::optional<std::string> zone_warning_;
};
}  // namespace holdfast
