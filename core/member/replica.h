#pragma once
#include <memory>

#include "core/cluster/cluster_calls.h"
#include "core/cluster/conf_changer.h"
#include "core/cluster/leader_placement.h"
#include "core/cluster/peer_admission.h"
#include "core/diagnostics/backup_report.h"
#include "core/diagnostics/metrics.h"
#include "core/diagnostics/reporter.h"
#include "core/integrity/repairer.h"
#include "core/member/recovery.h"
#include "core/replication/read_index_batcher.h"
#include "core/replication/snapshot_receiver.h"
#include "core/replication/snapshot_saver.h"
#include "core/replication/snapshot_sender.h"
#include "core/server/consensus.h"

namespace holdfast {
// Keeps a StateMachine in step with the cluster. It runs its parts in order, and decides when the
// member is unfit, stops or leaves.
class Replica : public Consensus {
 public:
  Replica(const MemberOptions& options, const Env& world, const storage::MemberIdentity& identity,
          Recovery recovery, StateMachine& machine, Inspectable& inspectable, Instant now);

  // Applies what the disk shows to be committed, so that the state does not go back on a restart.
  void CatchUp();

  // A turn is BeginTurn, any OnMessage and OnRefused, and EndTurn, which says when the next is due.
  // `lag` is how much later than that this one has come.
  void BeginTurn(Instant now, Duration lag);
  void OnMessage(Envelope envelope);
  void OnRefused(const std::string& url);
  Instant EndTurn();

  void ReportBackup(const BackupReport& report);
  [[nodiscard]] const std::string& fenced() const { return doorman_.fenced(); }
  void Stop();
  [[nodiscard]] bool stopped() const { return stopped_; }
  [[nodiscard]] const Context& context() const { return context_; }

  void Propose(std::string command, CallPtr call, bool urgent,
               std::function<void(Result<Outcome>)> done) override;
  void ReadIndex(std::function<void(const Status&)> done) override;
  void ServeCluster(CallPtr call, bool brief) override;
  std::unique_ptr<StateReader> Backup() override;
  void Describe(holdfastpb::DescribeResponse& out) const override;
  void Measure(holdfastpb::MetricsResponse& out) const override;
  void CollectPeerStatus(std::function<void()> done) override {
    reporter_.canvass().Ask(std::move(done));
  }
  void DescribePeerStatus(holdfastpb::DescribeResponse& out) const override;
  void ListEvents(const holdfastpb::EventsRequest& request,
                  holdfastpb::EventsResponse& out) const override {
    reporter_.ListEvents(request, out);
  }
  void RecordEvent(std::string_view kind, LogLevel level, const std::string& text) override {
    context_.Announce(kind, level, text);
  }
  [[nodiscard]] const MemberStatus& status() const override { return standing_; }
  [[nodiscard]] ClusterTime clock() const override { return context_.raft.clock(); }
  void Wake() override { context_.world.wake(); }

 private:
  void Dispatch(Envelope& envelope);
  void Review();
  [[nodiscard]] Duration ReviewInterval() const;
  void Tick();
  void ApplySlice();
  void Install(SnapshotReceiver::Arrival arrival);
  void FollowMembership();
  void FollowLeader();
  void UpdateStanding();
  void WindDown();
  void ConfirmCaughtUp();

  Context context_;
  StateMachine& machine_;
  WalWriter log_;
  RollbackDetector rollback_;
  FailureDetector links_;
  LocalHealth vitals_;
  LeaderPlacement succession_;
  ConfChanger roster_;
  ProposalDeduper intake_;
  ProposalQueue proposals_;
  ReadIndexBatcher barriers_;
  PeerAdmission doorman_;
  ClusterCalls cluster_calls_;
  SnapshotSaver saver_;
  SnapshotSender sender_;
  SnapshotReceiver receiver_;
  Repairer healer_;
  Reporter reporter_;

  MemberStatus standing_;
  Tallies tallies_;
  Membership known_members_;
  Instant next_review_;
  LogIndex ticked_;
  Instant ticked_at_;
  Instant had_leader_;
  Instant returned_;  // When it last woke from a long pause.
  Instant followed_;  // The last time that it really had one.
  Term announced_;
  bool caught_up_ = false;
  bool confirming_ = false;
  bool led_ = false;
  bool yielding_ = false;
  Instant stop_by_ = kNever;
  Instant exit_at_ = kNever;
  bool stopped_ = false;
};
}  // namespace holdfast
