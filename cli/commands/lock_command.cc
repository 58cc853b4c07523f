// `holdfast lock` takes the lock, runs the command, and releases the lock.
#include <fmt/core.h>

#include <csignal>
#include <optional>

#include "cli/client/lease_renewer.h"
#include "cli/client/resuming_watch.h"
#include "cli/commands/commands.h"
#include "cli/commands/subprocess.h"
#include "cli/common/console.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/etcd/lock.pb.h"
#include "gateway/json/transcode.h"
#include "gateway/locks/lock_keys.h"

namespace holdfast::cli {
namespace {
constexpr const char* kRenewalOverdue = "its lease could not be renewed in time";

Exit HeldByAnother(const Session& session) {
  Complain(Quoted(session.words[0]) + " is held by another");
  return Exit::kConditionFailed;
}

Status RevokeLease(Session& session, std::int64_t lease) {
  pb::LeaseRevokeRequest request;
  request.set_id(lease);
  HOLDFAST_TRY(session.Ask<pb::LeaseRevokeResponse>(Method::kLeaseRevoke, request));
  return {};
}

// Puts the key in the lock's queue, and returns whether it is the oldest there. The Lock call has
// no way not to wait.
Result<bool> TryLock(Session& session, const std::string& key, std::int64_t lease) {
  constexpr std::int64_t kQueuePageKeys = 1000;
  const std::string& name = session.words[0];
  pb::PutRequest put;
  put.set_key(key);
  put.set_lease(lease);
  HOLDFAST_ASSIGN(const auto queued, session.Ask<pb::PutResponse>(Method::kPut, put));
  pb::RangeRequest request = gateway::QueueRequest(name, /*lock_keys_only=*/true);
  request.set_limit(kQueuePageKeys);
  // No older key can appear, so the pages need not be of one revision.
  for (;;) {
    HOLDFAST_ASSIGN(const auto page, session.Ask<pb::RangeResponse>(Method::kRange, request));
    for (const mvccpb::KeyValue& kv : page.kvs()) {
      if (kv.create_revision() < queued.header().revision() && gateway::IsLockKey(name, kv)) {
        return false;
      }
    }
    if (!page.more() || page.kvs().empty()) return true;
    request.set_key(page.kvs().rbegin()->key() + '\0');
  }
}

// The lease cannot end sooner than its TTL after a renewal was sent. So when renewals stop being
// answered, the command gets SIGTERM a fifth of the TTL before that, and SIGKILL a twentieth
// before: it is gone before anybody else can be given the lock.
class LockHolder {
 public:
  // `key` is empty, unless it has the lock already.
  LockHolder(Session& session, const pb::LeaseGrantResponse& lease, BootTime asked, std::string key)
      : session_(session),
        argv_(session.words.begin() + 1, session.words.end()),
        lease_(lease.id()),
        ttl_(lease.ttl() * 1s),
        subprocess_(session.loop, [this](int code) { OnSubprocessExit(code); }),
        renewer_(
            session, lease_, ttl_, [this](BootTime until) { Extend(until); },
            [this](const Error& error) { Lose(error.ToString()); }),
        key_(std::move(key)) {
    Extend(asked + ttl_);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      session.loop.OnSignal(number, [this, number] { OnSignal(number); });
    }
    if (!key_.empty()) {
      ReadKey();
      return;
    }
    if (session.values.Given("wait")) wait_timer_.Set(Now() + session.values.Time("wait"));
    Acquire();
  }

  Outcome Run() {
    while (!outcome_) session_.loop.Run();
    if (lost_ && BootNow() >= lease_valid_until_ - ttl_ / 5)
      return *outcome_;  // It is expiring by itself.
    if (held_ && !lost_ && BootNow() < hold_until_) HoldOn();
    const Status revoked = RevokeLease(session_, lease_);
    if (!revoked.ok() && !lost_) {
      Complain("the lock stays until its lease expires: " + revoked.error().ToString());
    }
    return *outcome_;
  }

 private:
  // Keeps the lock until `hold_until_`. If no lease can do that, this process stays.
  void HoldOn() {
    signalled_ = false;
    const Status moved = MoveToHoldingLease();
    if (moved.ok()) return;
    Complain("staying to hold the lock, as it could not be left to a lease: " +
             moved.error().ToString());
    BootTimer over(session_.loop, [this] { session_.loop.Stop(); });
    over.Set(hold_until_);
    while (!signalled_ && BootNow() < hold_until_) session_.loop.Run();
  }

  Status MoveToHoldingLease() {
    pb::LeaseGrantRequest grant;
    grant.set_id(Raw(gateway::HoldingLease(LeaseId{lease_})));
    grant.set_ttl(Seconds(hold_until_ - BootNow()));
    HOLDFAST_TRY(session_.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, grant));
    pb::TxnRequest txn;
    gateway::AddCompare(txn, key_, pb::Compare::LEASE).set_lease(lease_);
    gateway::AddPut(*txn.mutable_success(), key_, "", grant.id()).set_ignore_value(true);
    HOLDFAST_TRY(session_.Ask<pb::TxnResponse>(Method::kTxn, txn));
    return {};
  }

  // Asking again with the same lease keeps the place in the queue.
  void Acquire() {
    v3lockpb::LockRequest request;
    request.set_name(session_.words[0]);
    request.set_lease(lease_);
    request.set_lock_keys_only(true);
    Ask<v3lockpb::LockResponse>(Method::kLock, request, [this](const auto& response) {
      key_ = response.key();
      ReadKey();
    });
  }

  void ReadKey() {
    pb::RangeRequest request;
    request.set_key(key_);
    Ask<pb::RangeResponse>(Method::kRange, request, [this](const auto& found) { WatchKey(found); });
  }

  template <typename Response>
  void Ask(Method method, const google::protobuf::Message& request,
           std::function<void(const Response&)> then) {
    const auto on_message = [this, then](std::string_view message) {
      Response response;
      const Status parsed = ParseMessage(message, response);
      parsed.ok() ? then(response) : Lose(parsed.error().ToString());
    };
    const auto on_end = [this](const Status& status) {
      if (status.ok()) return;
      if (IsOutage(status.error())) return retry_.Set(Now() + kRetryPause);
      held_ ? Lose(status.error().ToString()) : End(status.error());
    };
    call_ = session_.client.Start(method, request.SerializeAsString(), {}, {on_message, on_end});
  }

  void WatchKey(const pb::RangeResponse& found) {
    if (found.kvs().empty()) return Lose("its key was deleted");
    if (BootNow() >= lease_valid_until_ - ttl_ / 5) return Lose(kRenewalOverdue);
    pb::WatchCreateRequest watch;
    watch.set_key(key_);
    watch.set_start_revision(found.header().revision() + 1);
    watch.add_filters(pb::WatchCreateRequest::NOPUT);
    watch_.emplace(
        session_, watch, [this](const pb::WatchResponse&) { Lose("its key was deleted"); },
        [this](const Error& error) { OnWatchFailure(error); });
    if (!std::exchange(held_, true)) OnAcquired(std::to_string(found.kvs(0).create_revision()));
  }

  void OnAcquired(const std::string& fencing_token) {
    wait_timer_.Set(kNever);
    if (session_.values.Given("hold")) hold_until_ = BootNow() + session_.values.Time("hold");
    if (argv_.empty()) {
      std::string json = "{";
      gateway::AppendBytesMember(json, "key", key_);
      const Outcome shown =
          session_.Show({{}, {{key_, fencing_token}}},
                        fmt::format(R"({},"fencing_token":{}}})", json, fencing_token));
      if (!shown.ok()) End(shown);
      return;
    }
    const Status started = subprocess_.Start(argv_, {{"HOLDFAST_LOCK_KEY", key_},
                                                     {"HOLDFAST_FENCING_TOKEN", fencing_token},
                                                     {"ETCD_LOCK_KEY", key_},
                                                     {"ETCD_LOCK_REV", fencing_token}});
    if (!started.ok()) End(started.error());
  }

  // A compaction or an outage only breaks the watch: look at the key again, and watch from there.
  void OnWatchFailure(const Error& error) {
    if (error.code != Code::kOutOfRange && !IsOutage(error)) return Lose(error.ToString());
    retry_.Set(Now() + kRetryPause);
  }

  void Extend(BootTime until) {
    lease_valid_until_ = until;
    expiry_.Set(until - ttl_ / 5);
  }

  void Lose(const std::string& why) {
    if (outcome_ || std::exchange(lost_, true)) return;
    Complain(fmt::format("{} the lock {}: {}", held_ ? "lost" : "could not take",
                         Quoted(session_.words[0]), why));
    if (!subprocess_.running()) return End(held_ ? Exit::kLockLost : Exit::kUnavailable);
    subprocess_.Signal(SIGTERM);
    kill_timer_.Set(std::min(lease_valid_until_ - ttl_ / 20, BootNow() + 1s));
  }

  void OnSubprocessExit(int code) {
    if (lost_) subprocess_.Signal(SIGKILL);  // For whatever it started.
    End(lost_ ? Exit::kLockLost : static_cast<Exit>(code));
  }

  void OnSignal(int number) {
    if (subprocess_.running()) return subprocess_.Signal(number);
    signalled_ = true;
    End(held_ ? Exit::kOk : static_cast<Exit>(128 + number));
  }

  void End(Outcome outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
    call_.reset();
    retry_.Set(kNever);
    wait_timer_.Set(kNever);
    session_.loop.Stop();
  }

  Session& session_;
  std::vector<std::string> argv_;
  std::int64_t lease_;
  Duration ttl_;
  Subprocess subprocess_;
  LeaseRenewer renewer_;
  std::optional<ResumingWatch> watch_;
  std::unique_ptr<client::Client::Pending> call_;
  std::string key_;
  BootTime lease_valid_until_;
  BootTime hold_until_;
  bool signalled_ = false;
  bool held_ = false;
  bool lost_ = false;
  std::optional<Outcome> outcome_;
  Timer retry_{session_.loop, [this] { key_.empty() ? Acquire() : ReadKey(); }};
  BootTimer expiry_{session_.loop, [this] { Lose(kRenewalOverdue); }};
  BootTimer kill_timer_{session_.loop, [this] { subprocess_.Signal(SIGKILL); }};
  Timer wait_timer_{session_.loop, [this] { End(HeldByAnother(session_)); }};
};
}  // namespace

Outcome RunUnderLock(Session& session) {
  if (session.words[0].empty()) return UsageError("a lock needs a name");
  if (session.values.words_before_dashes() != 1) {
    return UsageError("put -- between the lock's name and the command");
  }
  pb::LeaseGrantRequest request;
  request.set_ttl(Seconds(session.values.Time("ttl")));
  const BootTime asked = BootNow();
  const auto lease = session.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request);
  HOLDFAST_TRY(lease);
  if (!session.values.Given("wait") || session.values.Time("wait") != Duration{}) {
    return LockHolder(session, *lease, asked, {}).Run();
  }
  const std::string key = gateway::QueueKey(session.words[0], LeaseId{lease->id()});
  const Result<bool> first = TryLock(session, key, lease->id());
  if (first.ok() && *first) return LockHolder(session, *lease, asked, key).Run();
  static_cast<void>(RevokeLease(session, lease->id()));  // Or else it expires.
  HOLDFAST_TRY(first);
  return HeldByAnother(session);
}
}  // namespace holdfast::cli
