#pragma once
#include "core/api/service.h"
#include "core/server/base/consensus.h"
#include "core/server/base/options.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/hosts/enrolment.h"
#include "core/server/handlers/keep_alives.h"
#include "core/server/leader_tasks.h"
#include "core/server/reads/reader.h"
#include "core/server/reads/version_publisher.h"
#include "core/state/machine/kv_state_machine.h"

namespace holdfast {
// Answers a member's calls. A call is checked against its row in the table of methods, then
// authenticated, authorised, queued fairly and dispatched to its handler. A handler proposes a
// write to the log, or reads the store after a ReadIndex. Ranges, watches and feeds are a
// Reader's, and locks and elections the gateway's.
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
  // For a Reader on another thread. It is sent versions from the next turn on.
  void AddReader(std::shared_ptr<ReaderLink> link) { new_links_.push_back(std::move(link)); }

  // Ends the streams that the member's state no longer allows, and proposes renewals and the
  // leader's tasks. `now` must be a fresh reading, as renewals are timed by it.
  void BeginTurn(Instant now);
  // Flushes watchers and does one slice of background work. Returns when it next wants a turn;
  // `now` means at once.
  Instant EndTurn(Instant now);

 private:
  void BeforeImport() override { Publish(); }
  void OnAccessChanged() override { Publish(); }
  void OnKeysReplaced() override;
  void OnCorruption() override;
  void SetCorruptAlarm(bool raised) override { leader_tasks_.SetCorruptAlarm(raised); }
  void DescribeProxies(holdfastpb::DescribeResponse& out) const override {
    publisher_.DescribeProxies(out);
  }
  [[nodiscard]] std::string ReportUsage(std::string_view question) const override;
  [[nodiscard]] Duration rest() const override;

  void ServeWithoutPermission(CallPtr call);
  void StartReaders();
  void Publish();
  void AnnounceTrust();
  void EndStreams();
  void InvalidateStreamsIfDamaged();
  void CollectGarbage();

  KvStateMachine& machine_;
  LocalMember member_;
  Passwords passwords_{member_};
  LoginExtender logins_{member_};
  Authenticator authenticator_{member_, passwords_, logins_};
  Authorizer authorizer_{member_, authenticator_};
  FairQueue queue_{member_, [this](Request request) { Dispatch(handlers_, std::move(request)); }};
  const Authorizer::Next enqueue_ = [this](Request request) { queue_.Submit(std::move(request)); };
  DeletionWaiters deletions_{member_,
                             [this](Request request) { Dispatch(handlers_, std::move(request)); }};
  WriteProposer writes_{member_, authorizer_, queue_, deletions_};
  IncrementalCallScheduler incremental_{member_, authorizer_};
  KeepAlives keep_alives_{member_, authorizer_};
  Signing signing_{member_};
  Enrolment enrolment_{member_, signing_};
  HandlerContext handlers_{member_,    authorizer_, queue_,       writes_, incremental_,
                           deletions_, passwords_,  keep_alives_, signing_};
  LeaderTasks leader_tasks_{member_};
  VersionPublisher publisher_{member_, machine_, authenticator_};
  std::vector<std::shared_ptr<ReaderLink>> new_links_;
  // This thread's own Reader, from the first turn on.
  std::shared_ptr<ReaderLink> link_;
  std::unique_ptr<Reader> reader_;
  // Whether this turn will yet take its messages, and its questions, so that they need no other.
  bool reader_turn_follows_ = false;
  bool answers_follow_ = false;

  MemberState last_state_ = MemberState::kServing;
  bool invalidated_ = false;  // The streams have been told of the damage in the present keys.
  Revision revision_before_turn_;
  LogIndex last_command_;
  HostTable::Row announced_trust_;
  Instant next_collection_;
};
}  // namespace holdfast
