// PUT, POST and DELETE under /v2/keys: look, plan, commit, and again if a compare fails.
#include "core/api/errors.h"
#include "core/api/lease_ttl.h"
#include "gateway/rpc/requests.h"
#include "gateway/v2/api.h"
#include "gateway/v2/plan.h"
#include "gateway/v2/replies.h"
#include "gateway/v2/rules.h"

namespace holdfast::gateway::v2 {
namespace {
constexpr int kMaxAttempts = 256;
// How long an answer waits for tidying up. A lease that is left then runs out by itself.
constexpr Duration kTidyTimeout = 1s;

// Whether the write was certainly not applied.
bool IsRefusal(const Error& error) {
  return error.code == Code::kInvalidArgument || error.code == Code::kPermissionDenied ||
         error.code == Code::kResourceExhausted || error.code == Code::kUnauthenticated;
}

// Callers queue apart, or one could hold up another whose jail has a path of the same name.
std::string QueueOf(const Credentials& who, const std::string& path) {
  return who.token + '\0' + who.user + '\0' + who.password + '\0' + who.certificate_name + '\0' +
         path;
}

class Write final : public Responder {
 public:
  Write(const Backend& backend, Exchange& exchange, Query query, Turns& turns)
      : exchange_(exchange),
        query_(std::move(query)),
        call_(backend, CallerOf(exchange)),
        look_(call_, query_, [this](Result<Sight> sight) { OnSight(std::move(sight)); }) {
    exchange_.SetAlarm(Now() + kHttpTimeout);
    if (IsBlind(query_)) {
      look_.Start();
    } else {
      turn_ = turns.Lock(QueueOf(*exchange.credentials(), query_.path), [this] { look_.Start(); });
    }
  }

  void OnAlarm() override {
    if (!settled_) {
      failure_ = Failure(errors::kTimedOut.Because(
          committing_ ? "the cluster did not answer in time; the write may still take effect"
                      : "the write was not applied"));
    }
    Answer();
  }

 private:
  void OnSight(Result<Sight> sight) {
    if (!sight.ok()) return Refuse(sight.error());
    sight_ = std::move(*sight);
    header_ = sight_.header;
    if (std::optional<Failure> objection = Objection(query_, sight_)) {
      return Refuse(std::move(*objection));
    }
    if (++attempts_ > kMaxAttempts) {
      return Refuse(errors::kTooManyRequests.Because(
          "other writers keep changing this key; the write was not applied"));
    }
    if (means_.leases.empty()) means_.now = WallNow();
    Prepare();
  }

  void Prepare() {
    plan_ = MakePlan(query_, sight_, means_);
    if (!plan_.wanted_leases.empty()) return Grant();
    look_.AddRanges(*plan_.txn.mutable_failure());
    committing_ = true;
    call_.Ask<pb::TxnResponse>(Method::kTxn, plan_.txn, [this](Result<pb::TxnResponse>& answer) {
      committing_ = false;
      if (!answer.ok()) return OnError(answer.error());
      answer->succeeded() ? OnCommit(*answer) : look_.Resume(*answer);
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
                                        means_.leases[name] = answer->id();
                                        Grant();
                                      });
  }

  void OnError(const Error& error) {
    if (error == errors::kLeaseNotFound) {
      GiveUpLeases({});
    } else if (error == errors::kPermissionDenied && plan_.markers > 0) {
      means_.markers = plan_.markers - 1;
    } else if (error.code == Code::kResourceExhausted && !plan_.last_note.empty()) {
      means_.may_put = false;
    } else if (!(error == errors::kKeyNotFound)) {
      // If the write may have been applied, revoking its lease would undo it.
      if (!IsRefusal(error)) means_.leases.clear();
      return Refuse(error);
    }
    look_.Start();
  }

  void OnCommit(const pb::TxnResponse& answer) {
    header_ = answer.header();
    Event& event = plan_.event;
    event.node.Stamp(header_.revision());
    if (plan_.reads_previous && answer.responses_size() > 0) {
      const KeyValues& kvs = answer.responses(0).response_range().kvs();
      event.previous = kvs.empty() ? std::nullopt : NodeAt(kvs, 0);
    }
    if (event.previous && event.previous->note.owns_lease() && event.previous->lease != 0) {
      spent_leases_.push_back(event.previous->lease);
    }
    last_note_ = plan_.last_note;
    GiveUpLeases(plan_.used_leases);
    Settle();
  }

  void Refuse(Failure failure) {
    failure_ = std::move(failure);
    GiveUpLeases({});
    Settle();
  }

  void GiveUpLeases(const std::set<std::int64_t>& except) {
    for (const auto& [name, id] : std::exchange(means_.leases, {})) {
      if (!except.contains(id)) spent_leases_.push_back(id);
    }
  }

  void Settle() {
    settled_ = true;
    turn_.reset();
    exchange_.SetAlarm(Now() + kTidyTimeout);
    Tidy();
  }

  // Each write with a TTL takes a new lease, so old ones would pile up against a tenant's quota.
  void Tidy() {
    const auto next = [this](const auto& /*outcome*/) { Tidy(); };
    if (!spent_leases_.empty()) {
      const std::int64_t lease = spent_leases_.back();
      spent_leases_.pop_back();
      return call_.Revoke(lease, next);
    }
    if (last_note_.empty()) return Answer();
    pb::TxnRequest txn;
    CompareModified(txn, last_note_, header_.revision());
    txn.add_success()->mutable_request_delete_range()->set_key(std::exchange(last_note_, {}));
    call_.Ask(Method::kTxn, txn.SerializeAsString(), next);
  }

  void Answer() {
    call_.Cancel();
    turn_.reset();
    if (failure_) return RespondWithFailure(exchange_, *failure_, header_);
    const Event& event = plan_.event;
    AddIndexes(exchange_, header_);
    // A client counts the TTL from the answer, so a late answer states only what remains.
    const auto late = std::chrono::ceil<std::chrono::seconds>(WallNow() - means_.now - kLeaseGrace);
    exchange_.Respond(event.previous ? 200 : 201, kJson,
                      query_.no_value_on_success && !event.removes()
                          ? R"({"action":")" + std::string(NameOf(event.action)) + "\"}\n"
                          : EventJson(event, means_.now + std::max(late, 0s)));
  }

  Exchange& exchange_;
  const Query query_;
  Subcall call_;
  Look look_;
  std::shared_ptr<void> turn_;

  Sight sight_;
  Means means_;
  Plan plan_;
  int attempts_ = 0;
  bool committing_ = false;

  bool settled_ = false;
  pb::ResponseHeader header_;
  std::optional<Failure> failure_;
  std::vector<std::int64_t> spent_leases_;
  std::string last_note_;
};
}  // namespace

std::unique_ptr<Responder> ServeWrite(const Backend& backend, Exchange& exchange, Query query,
                                      Turns& turns) {
  return std::make_unique<Write>(backend, exchange, std::move(query), turns);
}
}  // namespace holdfast::gateway::v2
