#pragma once
#include <memory>

#include "core/member/barriers.h"
#include "core/member/consensus.h"
#include "core/member/events/reporter.h"
#include "core/member/healing/healer.h"
#include "core/member/health/metrics.h"
#include "core/member/health/succession.h"
#include "core/member/recovery.h"
#include "core/member/roster/cluster_calls.h"
#include "core/member/roster/doorman.h"
#include "core/member/roster/roster.h"
#include "core/member/snapshots/snapshot_receiver.h"
#include "core/member/snapshots/snapshot_saver.h"
#include "core/member/snapshots/snapshot_sender.h"

namespace holdfast {
// Keeps a Machine in step with the cluster. It runs its parts in order, and decides when the member
// is unfit, stops or leaves.
class Replica : public Consensus {
 public:
  Replica(const MemberOptions& options, const World& world, const disk::Identity& identity,
          Recovery recovery, Machine& machine, Inspectable& inspectable, Instant now);

  // Applies what the disk shows to be committed, so that the state does not go back on a restart.
  void CatchUp();

  // A turn is BeginTurn, any OnLetter and OnRefused, and EndTurn, which says when the next is due.
  // `lag` is how much later than that this one has come.
  void BeginTurn(Instant now, Duration lag);
  void OnLetter(Letter letter);
  void OnRefused(const std::string& url);
  Instant EndTurn();

  void Stop();
  [[nodiscard]] bool stopped() const { return stopped_; }
  [[nodiscard]] const Context& context() const { return context_; }

  void Propose(std::string command, CallPtr call, bool urgent,
               std::function<void(Result<Outcome>)> done) override;
  void Barrier(std::function<void(const Status&)> done) override;
  void ServeCluster(CallPtr call, bool brief) override;
  std::unique_ptr<StateReader> Backup() override;
  void Describe(holdfastpb::DescribeResponse& out) const override;
  void Measure(holdfastpb::MetricsResponse& out) const override;
  void Canvass(std::function<void()> done) override { reporter_.canvass().Ask(std::move(done)); }
  void DescribeCanvassed(holdfastpb::DescribeResponse& out) const override;
  void Recount(const holdfastpb::EventsRequest& request,
               holdfastpb::EventsResponse& out) const override {
    reporter_.Recount(request, out);
  }
  [[nodiscard]] const Standing& standing() const override { return standing_; }
  [[nodiscard]] ClusterTime clock() const override { return context_.raft.clock(); }
  void Wake() override { context_.world.wake(); }

 private:
  void Dispatch(Letter& letter);
  void Review();
  [[nodiscard]] Duration ReviewInterval() const;
  void Tick();
  void ApplySlice();
  void Install(SnapshotReceiver::Arrival arrival);
  void FollowMembership();
  void FollowLeader();
  void UpdateStanding();
  void WindDown();

  Context context_;
  Machine& machine_;
  LogWriter log_;
  Links links_;
  Vitals vitals_;
  Succession succession_;
  Roster roster_;
  Intake intake_;
  Proposals proposals_;
  Barriers barriers_;
  Doorman doorman_;
  ClusterCalls cluster_calls_;
  SnapshotSaver saver_;
  SnapshotSender sender_;
  SnapshotReceiver receiver_;
  Healer healer_;
  Reporter reporter_;

  Standing standing_;
  Tallies tallies_;
  Membership known_members_;
  Instant next_review_;
  LogIndex ticked_;
  Instant ticked_at_;
  Instant had_leader_;
  Instant returned_;  // When it last woke from a long pause.
  Instant followed_;  // The last time that it really had one.
  Term announced_;
  bool led_ = false;
  bool yielding_ = false;
  Instant stop_by_ = kNever;
  Instant exit_at_ = kNever;
  bool stopped_ = false;
};
}  // namespace holdfast
