// PUT, POST and DELETE under /v2/keys: read, plan and commit, and retry if a compare fails.
#include "core/api/errors.h"
#include "core/api/lease_ttl.h"
#include "gateway/rpc/requests.h"
#include "gateway/v2/api.h"
#include "gateway/v2/replies.h"
#include "gateway/v2/writes/plan.h"

namespace holdfast::gateway::v2 {
namespace {
constexpr int kMaxAttempts = 256;
// How long the answer waits for the cleanup. A lease that is left expires by itself.
constexpr Duration kCleanUpTimeout = 1s;

// Whether the write was certainly not applied.
bool IsRefusal(const Error& error) {
  return error.code == Code::kInvalidArgument || error.code == Code::kPermissionDenied ||
         error.code == Code::kResourceExhausted || error.code == Code::kUnauthenticated;
}

// The lock's name includes the credentials. Otherwise one tenant could hold up another whose jail
// has a path of the same name.
std::string LockName(const Credentials& who, const std::string& path) {
  return who.token + '\0' + who.user + '\0' + who.password + '\0' + who.certificate_name + '\0' +
         path;
}

class WriteResponder final : public Responder {
 public:
  WriteResponder(const Backend& backend, Exchange& exchange, KeysQuery query, PathLocks& locks)
      : exchange_(exchange),
        query_(std::move(query)),
        call_(backend, CallerOf(exchange)),
        reader_(call_, query_, [this](Result<PathState> state) { OnRead(std::move(state)); }) {
    exchange_.SetTimeout(Now() + kHttpTimeout);
    if (IsUnconditionalSet(query_)) {
      reader_.Start();
    } else {
      lock_ =
          locks.Lock(LockName(*exchange.credentials(), query_.path), [this] { reader_.Start(); });
    }
  }

  void OnTimeout() override {
    if (!concluded_) {
      failure_ = Failure(errors::kTimedOut.Because(
          committing_ ? "the cluster did not answer in time; the write may still take effect"
                      : "the write was not applied"));
    }
    Answer();
  }

 private:
  void OnRead(Result<PathState> state) {
    if (!state.ok()) return Refuse(state.error());
    state_ = std::move(*state);
    header_ = state_.header;
    if (std::optional<Failure> failure = CheckWrite(query_, state_)) {
      return Refuse(std::move(*failure));
    }
    if (++attempts_ > kMaxAttempts) {
      return Refuse(errors::kTooManyRequests.Because(
          "other writers keep changing this key; the write was not applied"));
    }
    if (context_.leases.empty()) context_.now = WallNow();
    Prepare();
  }

  void Prepare() {
    plan_ = MakePlan(query_, state_, context_);
    if (!plan_.wanted_leases.empty()) return Grant();
    reader_.AddRanges(*plan_.txn.mutable_failure());
    committing_ = true;
    call_.Ask<pb::TxnResponse>(Method::kTxn, plan_.txn, [this](Result<pb::TxnResponse>& answer) {
      committing_ = false;
      if (!answer.ok()) return OnError(answer.error());
      answer->succeeded() ? OnCommit(*answer) : reader_.Resume(*answer);
    });
  }

  void Grant() {
    if (plan_.wanted_leases.empty()) return Prepare();
    const auto wanted = plan_.wanted_leases.extract(plan_.wanted_leases.begin());
    pb::LeaseGrantRequest request;
    request.set_ttl(wanted.mapped().count());
    call_.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request,
                                      [this, name = wanted.key()](const auto& answer) {
                                        if (!answer.ok()) return Refuse(answer.error());
                                        context_.leases[name] = answer->id();
                                        Grant();
                                      });
  }

  void OnError(const Error& error) {
    if (error == errors::kLeaseNotFound) {
      DiscardLeases({});
    } else if (error == errors::kPermissionDenied && plan_.markers > 0) {
      context_.markers = plan_.markers - 1;
    } else if (error.code == Code::kResourceExhausted && !plan_.leftover_key.empty()) {
      context_.may_put = false;
    } else if (!(error == errors::kKeyNotFound)) {
      // If the write may have been applied, revoking its lease would undo it.
      if (!IsRefusal(error)) context_.leases.clear();
      return Refuse(error);
    }
    reader_.Start();
  }

  void OnCommit(const pb::TxnResponse& answer) {
    header_ = answer.header();
    Event& event = plan_.event;
    event.node.SetRevision(header_.revision());
    if (plan_.reads_previous && answer.responses_size() > 0) {
      const KeyValues& kvs = answer.responses(0).response_range().kvs();
      event.previous = kvs.empty() ? std::nullopt : NodeAt(kvs, 0);
    }
    if (event.previous && event.previous->metadata.owns_lease() && event.previous->lease != 0) {
      leases_to_revoke_.push_back(event.previous->lease);
    }
    leftover_key_ = plan_.leftover_key;
    DiscardLeases(plan_.used_leases);
    Conclude();
  }

  void Refuse(Failure failure) {
    failure_ = std::move(failure);
    DiscardLeases({});
    Conclude();
  }

  void DiscardLeases(const std::set<std::int64_t>& except) {
    for (const auto& [name, id] : std::exchange(context_.leases, {})) {
      if (!except.contains(id)) leases_to_revoke_.push_back(id);
    }
  }

  void Conclude() {
    concluded_ = true;
    lock_.reset();
    exchange_.SetTimeout(Now() + kCleanUpTimeout);
    CleanUp();
  }

  // Each write with a TTL takes a new lease, so old ones would pile up against a tenant's quota.
  void CleanUp() {
    const auto next = [this](const auto& /*outcome*/) { CleanUp(); };
    if (!leases_to_revoke_.empty()) {
      const std::int64_t lease = leases_to_revoke_.back();
      leases_to_revoke_.pop_back();
      return call_.Revoke(lease, next);
    }
    if (leftover_key_.empty()) return Answer();
    pb::TxnRequest txn;
    CompareModified(txn, leftover_key_, header_.revision());
    txn.add_success()->mutable_request_delete_range()->set_key(std::exchange(leftover_key_, {}));
    call_.Ask(Method::kTxn, txn.SerializeAsString(), next);
  }

  void Answer() {
    call_.Cancel();
    lock_.reset();
    if (failure_) return RespondWithFailure(exchange_, *failure_, header_);
    const Event& event = plan_.event;
    AddIndexes(exchange_, header_);
    // A client counts the TTL from the answer, so a late answer states only what remains.
    const auto late =
        std::chrono::ceil<std::chrono::seconds>(WallNow() - context_.now - kLeaseGrace);
    exchange_.Respond(event.previous ? 200 : 201, kJson,
                      query_.no_value_on_success && !event.removes()
                          ? R"({"action":")" + std::string(NameOf(event.action)) + "\"}\n"
                          : EventJson(event, context_.now + std::max(late, 0s)));
  }

  Exchange& exchange_;
  const KeysQuery query_;
  ServiceClient call_;
  PathReader reader_;
  std::shared_ptr<void> lock_;

  PathState state_;
  WriteContext context_;
  Plan plan_;
  int attempts_ = 0;
  bool committing_ = false;

  bool concluded_ = false;
  pb::ResponseHeader header_;
  std::optional<Failure> failure_;
  std::vector<std::int64_t> leases_to_revoke_;
  std::string leftover_key_;
};
}  // namespace

std::unique_ptr<Responder> ServeWrite(const Backend& backend, Exchange& exchange, KeysQuery query,
                                      PathLocks& locks) {
  return std::make_unique<WriteResponder>(backend, exchange, std::move(query), locks);
}
}  // namespace holdfast::gateway::v2
