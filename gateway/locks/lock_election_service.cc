#include "gateway/locks/lock_election_service.h"

#include "core/api/etcd/election.pb.h"
#include "core/api/etcd/lock.pb.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "gateway/locks/lock_waiter.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
namespace {
namespace election = v3electionpb;

constexpr ErrorKind kNoElectionLeader{Code::kUnknown, "election: no leader"};
constexpr ErrorKind kNotElectionLeader{Code::kUnknown, "election: not leader"};
constexpr ErrorKind kNoLeaderKey{Code::kUnknown, "\"leader\" field must be provided"};

// Every response of Lock and Election is a header, and at most one more field.
std::string EncodeResponse(std::string_view header,
                           std::optional<std::string_view> second = std::nullopt) {
  std::string out;
  wire::AppendBytes(out, 1, header);
  if (second) wire::AppendBytes(out, 2, *second);
  return out;
}

std::string EncodeLeader(const pb::ResponseHeader& header, const mvccpb::KeyValue& leader) {
  return EncodeResponse(header.SerializeAsString(), leader.SerializeAsString());
}

// One call to Lock or Election. Ending the call destroys it.
class LockElectionCall final : public CallListener {
 public:
  LockElectionCall(const Backend& backend, LockElectionService& locks, CallPtr call)
      : locks_(locks),
        call_(std::move(call)),
        service_(backend, call_->info(), {[this] { return call_->HasRoom(); }}) {}

  Status Start() {
    switch (call_->info().method) {
      case Method::kLock:
        return ParseAndRun(&LockElectionCall::Lock);
      case Method::kUnlock:
        return ParseAndRun(&LockElectionCall::Unlock);
      case Method::kCampaign:
        return ParseAndRun(&LockElectionCall::Campaign);
      case Method::kProclaim:
        return ParseAndRun(&LockElectionCall::Proclaim);
      case Method::kResign:
        return ParseAndRun(&LockElectionCall::Resign);
      case Method::kLeader:
      case Method::kObserve:
        return ParseAndRun(&LockElectionCall::ServeLeader);
      default:
        return Error(Code::kUnimplemented, "holdfast: not a method of Lock or Election");
    }
  }

  void OnRoom() override { service_.NotifyRoom(); }

 private:
  template <typename Message>
  Status ParseAndRun(Status (LockElectionCall::*begin)(const Message&)) {
    Message request;
    HOLDFAST_TRY(ParseMessage(call_->request(), request));
    return (this->*begin)(request);
  }

  void Reply(const std::string& answer) { CallPtr(call_)->Reply(answer); }
  void Fail(const Error& error) { CallPtr(call_)->Finish(error); }

  Status Lock(const v3lockpb::LockRequest& request) {
    LockSpec spec;
    spec.name = request.name();
    spec.lock_keys_only = request.lock_keys_only();
    spec.lease = LeaseId{request.lease()};
    waiter_ =
        locks_.Acquire(call_->info(), std::move(spec), [this](const Result<AcquiredLock>& lock) {
          lock.ok() ? Reply(EncodeResponse(lock->acquired_header, lock->key)) : Fail(lock.error());
        });
    return {};
  }

  Status Campaign(const election::CampaignRequest& request) {
    LockSpec spec;
    spec.name = name_ = request.name();
    spec.lease = LeaseId{request.lease()};
    spec.value = request.value();
    waiter_ =
        locks_.Acquire(call_->info(), std::move(spec), [this](const Result<AcquiredLock>& lock) {
          if (!lock.ok()) return Fail(lock.error());
          election::LeaderKey leader;
          leader.set_name(name_);
          leader.set_key(lock->key);
          leader.set_rev(Raw(lock->created));
          leader.set_lease(Raw(lock->lease));
          Reply(EncodeResponse(lock->queued_header, leader.SerializeAsString()));
        });
    return {};
  }

  Status Unlock(const v3lockpb::UnlockRequest& request) {
    const auto removal = ForKeys<pb::DeleteRangeRequest>(request.key());
    service_.Ask<pb::DeleteRangeResponse>(
        Method::kDeleteRange, removal, [this](const auto& answer) {
          answer.ok() ? Reply(EncodeResponse(answer->header().SerializeAsString()))
                      : Fail(answer.error());
        });
    return {};
  }

  Status Proclaim(const election::ProclaimRequest& request) {
    if (!request.has_leader()) return kNoLeaderKey;
    // A missing key compares equal to revision 0, and would be made.
    if (request.leader().rev() == 0) return kNotElectionLeader;
    pb::TxnRequest txn;
    AddPut(*txn.mutable_success(), request.leader().key(), request.value(), 0)
        .set_ignore_lease(true);
    WriteAsLeader(request.leader(), txn, true);
    return {};
  }

  Status Resign(const election::ResignRequest& request) {
    if (!request.has_leader()) return kNoLeaderKey;
    pb::TxnRequest txn;
    txn.add_success()->mutable_request_delete_range()->set_key(request.leader().key());
    WriteAsLeader(request.leader(), txn, false);
    return {};
  }

  void WriteAsLeader(const election::LeaderKey& leader, pb::TxnRequest& txn, bool must_lead) {
    CompareCreated(txn, leader.key(), leader.rev());
    service_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this, must_lead](const auto& answer) {
      if (!answer.ok()) return Fail(answer.error());
      if (must_lead && !answer->succeeded()) return Fail(kNotElectionLeader);
      Reply(EncodeResponse(answer->header().SerializeAsString()));
    });
  }

  // Serves both Leader and Observe.
  Status ServeLeader(const election::LeaderRequest& request) {
    name_ = request.name();
    ReadLeader();
    return {};
  }

  void ReadLeader() {
    const pb::RangeRequest front = HolderRequest(name_);
    service_.Ask<pb::RangeResponse>(Method::kRange, front, [this, front](const auto& answer) {
      if (!answer.ok()) return Fail(answer.error());
      const bool led = !answer->kvs().empty();
      if (call_->info().method == Method::kLeader) {
        return led ? Reply(EncodeLeader(answer->header(), answer->kvs(0)))
                   : Fail(kNoElectionLeader);
      }
      leader_key_ = led ? answer->kvs(0).key() : "";
      if (led) SendLeader(answer->header(), answer->kvs(0));
      const std::int64_t next = answer->header().revision() + 1;
      Watch(led ? CreateWatch(leader_key_, {}, next)
                : CreateWatch(front.key(), front.range_end(), next));
    });
  }

  // Only the leader's key is watched while there is one, so candidates cost observers nothing.
  void Watch(const pb::WatchRequest& request) {
    service_.Watch(request, {std::bind_front(&LockElectionCall::OnEvents, this),
                             [this](const pb::WatchResponse& head) {
                               if (head.compact_revision() != 0) ReadLeader();
                             },
                             [this](const Error& error) { Fail(error); }});
  }

  bool OnEvents(const pb::WatchResponse& head, std::string_view events) {
    pb::WatchResponse response;
    if (!ParseFields(events, response)) return false;
    pb::ResponseHeader header = head.header();
    for (const mvccpb::Event& event : response.events()) {
      if (event.type() != mvccpb::Event::PUT) {
        ReadLeader();
        break;
      }
      header.set_revision(event.kv().mod_revision());
      SendLeader(header, event.kv());
      if (!leader_key_.empty()) continue;
      leader_key_ = event.kv().key();
      Watch(CreateWatch(leader_key_, {}, event.kv().mod_revision()));
      break;
    }
    return true;
  }

  void SendLeader(const pb::ResponseHeader& header, const mvccpb::KeyValue& leader) {
    if (std::exchange(sent_revision_, leader.mod_revision()) != leader.mod_revision()) {
      call_->Send(EncodeLeader(header, leader));
    }
  }

  LockElectionService& locks_;
  CallPtr call_;
  ServiceClient service_;
  std::shared_ptr<void> waiter_;
  std::string name_;
  std::string leader_key_;
  std::int64_t sent_revision_ = 0;
};
}  // namespace

void LockElectionService::Serve(CallPtr call) {
  if (!IsLockOrElection(call->info().method)) return backend_.service.Serve(std::move(call));
  const auto listener = std::make_shared<LockElectionCall>(backend_, *this, call);
  call->Listen(listener);
  if (const Status status = listener->Start(); !status.ok()) call->Finish(status);
}

std::shared_ptr<void> LockElectionService::Acquire(
    const CallInfo& caller, LockSpec spec, std::function<void(const Result<AcquiredLock>&)> done) {
  const auto place = waiters_.emplace(waiters_.end());
  *place = std::make_shared<LockWaiter>(backend_, queues_, caller, std::move(spec), std::move(done),
                                        [this, place] { waiters_.erase(place); });
  (*place)->Start(joins_);
  return {place->get(), [waiter = std::weak_ptr(*place)](void*) {
            if (const auto alive = waiter.lock()) alive->Abandon();
          }};
}
}  // namespace holdfast::gateway
