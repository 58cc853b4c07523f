#pragma once
#include "core/api/service.h"
#include "core/server/base/consensus.h"
#include "core/server/base/options.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/keep_alives.h"
#include "core/server/leader_tasks.h"
#include "core/server/streams/feed_server.h"
#include "core/server/streams/live_view.h"
#include "core/server/streams/watch_guards.h"
#include "core/state/machine/kv_state_machine.h"

namespace holdfast {
// Answers a member's calls. A call is checked against its row in the table of methods, then
// authenticated, authorised, queued fairly and dispatched to its handler. A handler proposes a
// write to the log, or reads the store after a ReadIndex. Locks and elections are the gateway's.
//
// A turn is BeginTurn, any number of applied entries and Consensus callbacks, and EndTurn. Serve
// and the listeners of calls may run inside a turn or between two. Neither Consensus nor the hasher
// may run a callback once the RpcServer is gone.
class RpcServer final : public Service, private StateObserver {
 public:
  // Observes `machine`, which must outlive it and may already hold a state. It does not call
  // `consensus`.
  RpcServer(const ServerOptions& options, KvStateMachine& machine, Consensus& consensus,
            ServerEnv env);
  ~RpcServer() override { machine_.SetObserver(nullptr); }

  void Serve(CallPtr call) override;

  // Ends the streams that the member's state no longer allows, and proposes renewals and the
  // leader's tasks. `now` must be a fresh reading, as renewals are timed by it.
  void BeginTurn(Instant now);
  // Flushes watchers and does one slice of background work. Returns when it next wants a turn;
  // `now` means at once.
  Instant EndTurn(Instant now);

 private:
  void BeforeCommand(Op op) override;
  void OnCompacted() override { feeds_.Compacted(); }
  void OnAccessChanged() override;
  void OnKeysReplaced() override;
  void OnCorruption() override;
  void SetCorruptAlarm(bool raised) override { leader_tasks_.SetCorruptAlarm(raised); }
  void DescribeProxies(holdfastpb::DescribeResponse& out) const override { feeds_.Describe(out); }
  [[nodiscard]] Duration rest() const override;

  void ServeWithoutPermission(CallPtr call);
  void EndStreams();
  void InvalidateStreamsIfDamaged();
  void CollectGarbage();

  KvStateMachine& machine_;
  LocalMember member_;
  Passwords passwords_{member_};
  Authenticator authenticator_{member_, passwords_};
  Authorizer authorizer_{member_, authenticator_};
  FairQueue queue_{member_, [this](Request request) { Dispatch(handlers_, std::move(request)); }};
  const Authorizer::Next enqueue_ = [this](Request request) { queue_.Submit(std::move(request)); };
  WriteProposer writes_{member_, authorizer_, queue_};
  IncrementalCallScheduler incremental_{member_, authorizer_};
  KeepAlives keep_alives_{member_, authorizer_};
  HandlerContext handlers_{member_,      authorizer_, queue_,      writes_,
                           incremental_, passwords_,  keep_alives_};
  LeaderTasks leader_tasks_{member_};
  LiveView view_{member_, authenticator_};
  WatchGuards watch_guards_{member_, authenticator_};
  WatchHub watches_;
  FeedServer feeds_;

  MemberState last_state_ = MemberState::kServing;
  bool invalidated_ = false;  // The streams have been told of the damage in the present keys.
  Revision revision_before_turn_;
  Instant quiet_from_;  // Background work runs flat out from then on.
  Instant next_collection_;
};
}  // namespace holdfast
