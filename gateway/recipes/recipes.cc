#include "gateway/recipes/recipes.h"

#include "core/api/etcd/election.pb.h"
#include "core/api/etcd/lock.pb.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "gateway/recipes/contender.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
namespace {
namespace election = v3electionpb;

constexpr ErrorKind kNoWinner{Code::kUnknown, "election: no leader"};
constexpr ErrorKind kNotWinner{Code::kUnknown, "election: not leader"};
constexpr ErrorKind kNoLeaderKey{Code::kUnknown, "\"leader\" field must be provided"};

// Every answer here is a header, and at most one field more.
std::string Answer(std::string_view header, std::optional<std::string_view> second = std::nullopt) {
  std::string out;
  wire::AppendBytes(out, 1, header);
  if (second) wire::AppendBytes(out, 2, *second);
  return out;
}

std::string LeaderAnswer(const pb::ResponseHeader& header, const mvccpb::KeyValue& leader) {
  return Answer(header.SerializeAsString(), leader.SerializeAsString());
}

// One call to Lock or Election. Ending the call destroys it.
class RecipeCall final : public CallListener {
 public:
  RecipeCall(const Backend& backend, Recipes& recipes, CallPtr call)
      : recipes_(recipes), call_(std::move(call)), step_(backend, call_->info()) {}

  Status Start() {
    switch (call_->info().method) {
      case Method::kLock:
        return With(&RecipeCall::Lock);
      case Method::kUnlock:
        return With(&RecipeCall::Unlock);
      case Method::kCampaign:
        return With(&RecipeCall::Campaign);
      case Method::kProclaim:
        return With(&RecipeCall::Proclaim);
      case Method::kResign:
        return With(&RecipeCall::Resign);
      case Method::kLeader:
      case Method::kObserve:
        return With(&RecipeCall::Look);
      default:
        return Error(Code::kUnimplemented, "holdfast: not a method of Lock or Election");
    }
  }

  void OnRoom() override { step_.NotifyRoom(); }

 private:
  template <typename Request>
  Status With(Status (RecipeCall::*begin)(const Request&)) {
    Request request;
    HOLDFAST_TRY(ParseMessage(call_->request(), request));
    return (this->*begin)(request);
  }

  void Reply(const std::string& answer) { CallPtr(call_)->Reply(answer); }
  void Fail(const Error& error) { CallPtr(call_)->Finish(error); }

  Status Lock(const v3lockpb::LockRequest& request) {
    Bid bid;
    bid.name = request.name();
    bid.lease = LeaseId{request.lease()};
    ticket_ = recipes_.Contend(call_->info(), std::move(bid), [this](const Result<Win>& win) {
      win.ok() ? Reply(Answer(win->won_header, win->key)) : Fail(win.error());
    });
    return {};
  }

  Status Campaign(const election::CampaignRequest& request) {
    Bid bid;
    bid.name = name_ = request.name();
    bid.lease = LeaseId{request.lease()};
    bid.value = request.value();
    ticket_ = recipes_.Contend(call_->info(), std::move(bid), [this](const Result<Win>& win) {
      if (!win.ok()) return Fail(win.error());
      election::LeaderKey leader;
      leader.set_name(name_);
      leader.set_key(win->key);
      leader.set_rev(Raw(win->created));
      leader.set_lease(Raw(win->lease));
      Reply(Answer(win->queued_header, leader.SerializeAsString()));
    });
    return {};
  }

  Status Unlock(const v3lockpb::UnlockRequest& request) {
    const auto removal = ForKeys<pb::DeleteRangeRequest>(request.key());
    step_.Ask<pb::DeleteRangeResponse>(Method::kDeleteRange, removal, [this](const auto& answer) {
      answer.ok() ? Reply(Answer(answer->header().SerializeAsString())) : Fail(answer.error());
    });
    return {};
  }

  Status Proclaim(const election::ProclaimRequest& request) {
    if (!request.has_leader()) return kNoLeaderKey;
    // A missing key compares equal to revision 0, and would be made.
    if (request.leader().rev() == 0) return kNotWinner;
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
    step_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this, must_lead](const auto& answer) {
      if (!answer.ok()) return Fail(answer.error());
      if (must_lead && !answer->succeeded()) return Fail(kNotWinner);
      Reply(Answer(answer->header().SerializeAsString()));
    });
  }

  // Leader and Observe.
  Status Look(const election::LeaderRequest& request) {
    name_ = request.name();
    ReadLeader();
    return {};
  }

  void ReadLeader() {
    const pb::RangeRequest front = FrontRequest(name_);
    step_.Ask<pb::RangeResponse>(Method::kRange, front, [this, front](const auto& answer) {
      if (!answer.ok()) return Fail(answer.error());
      const bool led = !answer->kvs().empty();
      if (call_->info().method == Method::kLeader) {
        return led ? Reply(LeaderAnswer(answer->header(), answer->kvs(0))) : Fail(kNoWinner);
      }
      leader_key_ = led ? answer->kvs(0).key() : "";
      if (led) Announce(answer->header(), answer->kvs(0));
      step_.Watch(
          CreateWatch(front.key(), front.range_end(), answer->header().revision() + 1),
          [this](pb::WatchResponse& response) { OnChanges(response); },
          [this](const Error& error) { Fail(error); }, [this] { return call_->HasRoom(); });
    });
  }

  void OnChanges(pb::WatchResponse& response) {
    if (response.compact_revision() != 0) return ReadLeader();
    for (const mvccpb::Event& event : response.events()) {
      const bool put = event.type() == mvccpb::Event::PUT;
      if (put && leader_key_.empty()) leader_key_ = event.kv().key();
      if (event.kv().key() != leader_key_) continue;
      if (!put) return ReadLeader();
      response.mutable_header()->set_revision(event.kv().mod_revision());
      Announce(response.header(), event.kv());
    }
  }

  void Announce(const pb::ResponseHeader& header, const mvccpb::KeyValue& leader) {
    if (std::exchange(announced_, leader.mod_revision()) != leader.mod_revision()) {
      call_->Send(LeaderAnswer(header, leader));
    }
  }

  Recipes& recipes_;
  CallPtr call_;
  Subcall step_;
  std::shared_ptr<void> ticket_;
  std::string name_;
  std::string leader_key_;
  std::int64_t announced_ = 0;
};
}  // namespace

void Recipes::Serve(CallPtr call) {
  if (!IsRecipe(call->info().method)) return backend_.service.Serve(std::move(call));
  const auto recipe = std::make_shared<RecipeCall>(backend_, *this, call);
  call->Listen(recipe);
  if (const Status status = recipe->Start(); !status.ok()) call->Finish(status);
}

std::shared_ptr<void> Recipes::Contend(const CallInfo& caller, Bid bid,
                                       std::function<void(const Result<Win>&)> done) {
  const auto place = contenders_.emplace(contenders_.end());
  *place = std::make_shared<Contender>(backend_, caller, std::move(bid), std::move(done),
                                       [this, place] { contenders_.erase(place); });
  (*place)->Start();
  return {place->get(), [waiter = std::weak_ptr(*place)](void*) {
            if (const auto alive = waiter.lock()) alive->Abandon();
          }};
}
}  // namespace holdfast::gateway
