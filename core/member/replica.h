#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/cluster/cluster_calls.h"
#include "core/cluster/cluster_controller.h"
#include "core/cluster/foreign_clusters.h"
#include "core/cluster/peer_admission.h"
#include "core/cluster/profile_publisher.h"
#include "core/diagnostics/diagnostics.h"
#include "core/integrity/repairer.h"
#include "core/member/recovery.h"
#include "core/server/rpc_server.h"

namespace holdfast {
// What has arrived from the peer links since the last turn.
struct PeerInput {
  std::vector<Envelope> messages;
  std::vector<std::string> refused_urls;  // Nothing listens there.
};

// A member that is in a cluster. It builds the modules, runs them in turns, and passes what one
// finds to the others. It also appends the clock entries, and says when leases may expire.
class Replica final : private Consensus {
 public:
  // Applies what the disk shows to be committed, so that the state does not go back on a restart.
  Replica(const MemberOptions& options, const ServerOptions& server, const Env& env,
          Recovery recovery, Instant now);

  void Serve(CallPtr call) { server_.Serve(std::move(call)); }
  void AddReader(std::shared_ptr<ReaderLink> link) { server_.AddReader(std::move(link)); }
  // `lag` is how much later this turn has come than the last one asked for. Returns when the next
  // is due.
  Instant Turn(Instant now, Duration lag, PeerInput input);
  void Stop();
  void ReportBackup(const BackupReport& report) {
    diagnostics_.OnBackup(report);
    health_.SetBackupProblem(report.problem);
  }
  std::unique_ptr<StateReader> Backup() override { return node_.Snapshot(); }

  [[nodiscard]] const MemberStatus& status() const override {
    status_.applied = raft_.applied();  // The server also asks while an entry is being applied.
    return status_;
  }
  // It follows a leader, and nothing is known to be wrong with it.
  [[nodiscard]] bool current() const;
  [[nodiscard]] bool may_snapshot() const { return node_.may_snapshot(); }
  [[nodiscard]] bool stopped() const { return lifecycle_.stopped(); }
  // With ExitCode::kRejoin, the identity file has been rewritten for the next start.
  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }

 private:
  friend struct MemberInspector;  // The simulator's.

  // The phases of a turn, in order.
  void AdvanceTime(Instant now, Duration lag);
  void Receive(PeerInput input);
  Instant Decide();
  void Replicate();
  void Apply();
  Instant Finish();

  void Dispatch(Envelope& envelope);
  void OnPing(MemberId from, const peer::Ping& ping);
  void Tick();
  [[nodiscard]] Duration TickInterval() const;
  void AppendClockEntry();
  void UpdateStatus();
  void CheckExit();
  [[nodiscard]] bool TakesRequests() const;

  void Propose(std::string command, CallPtr call, bool urgent,
               std::function<void(Result<Outcome>)> done) override;
  void ReadIndex(std::function<void(const Status&)> done) override;
  void ServeCluster(CallPtr call, bool brief) override;
  void Describe(holdfastpb::DescribeResponse& out) const override { diagnostics_.Describe(out); }
  void Measure(holdfastpb::MetricsResponse& out) const override { diagnostics_.Measure(out); }
  void CollectPeerStatus(std::function<void()> done) override {
    diagnostics_.CollectPeerStatus(std::move(done));
  }
  void DescribePeerStatus(holdfastpb::DescribeResponse& out) const override;
  void CollectUsage(std::string asker, std::string question, UsageAnswered done) override {
    diagnostics_.CollectUsage(std::move(asker), question, std::move(done));
  }
  void ListEvents(const holdfastpb::EventsRequest& request,
                  holdfastpb::EventsResponse& out) const override {
    diagnostics_.ListEvents(request, out);
  }
  void RecordEvent(std::string_view kind, LogLevel level, const std::string& text) override {
    events_.Announce(kind, level, text);
  }
  [[nodiscard]] ClusterTime clock() const override { return raft_.clock(); }
  void Wake() override { env_.wake(); }

  const Env& env_;
  const ClusterIdentity identity_;
  const std::unique_ptr<KvStateMachine> machine_;
  Instant now_;
  PeerTransport transport_;
  EventLog events_;
  RaftNode node_;
  const raft::Raft& raft_;
  StaleDataDirDetector stale_dir_;
  FailureDetector peers_;
  LocalHealth health_;
  Lifecycle lifecycle_;
  PeerAdmission admission_;
  ForeignClusters foreign_;
  ProfilePublisher publisher_;
  ClusterController controller_;
  ClusterCalls cluster_calls_;
  Repairer repairer_;
  Diagnostics diagnostics_;
  mutable MemberStatus status_;
  RpcServer server_;

  bool before_replicate_ = false;  // A ReadIndex that is asked for now goes out in this turn.
  Instant next_tick_;
  LogIndex clock_entry_;
  Instant clock_entry_at_;
  std::optional<Exit> exit_;
};
}  // namespace holdfast
