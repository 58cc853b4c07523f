#include "gateway/rpc/renewing_put.h"

#include <algorithm>
#include <memory>
#include <random>

#include "core/api/errors.h"
#include "core/api/lease_ttl.h"
#include "core/api/parse.h"
#include "core/base/checksum.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
namespace {
// Each attempt but the first follows another caller's write, or the end of a lease.
constexpr int kMaxPutAttempts = 8;

// A lease that is granted here has a random id, whose low bits are a checksum of the rest. That
// tells it from a lease that somebody else may revoke, keep alive, or be about to use again.
constexpr int kLeaseMarkBits = 24;

std::int64_t MarkedLease(std::uint64_t random) {
  const std::uint64_t mark = Checksum("renew", random) >> (64 - kLeaseMarkBits);
  return static_cast<std::int64_t>(random << kLeaseMarkBits | mark);
}

bool IsMarked(std::int64_t lease) {
  return lease > 0 && lease == MarkedLease(static_cast<std::uint64_t>(lease) >> kLeaseMarkBits);
}

std::int64_t NewMarkedLease() {
  constexpr std::uint64_t kMost = (std::uint64_t{1} << (63 - kLeaseMarkBits)) - 1;
  std::random_device source;
  return MarkedLease(std::uniform_int_distribution<std::uint64_t>(1, kMost)(source));
}

// A key never returns to a lease that it has left: a put keeps a lease only in a transaction that
// finds the key on it. So whoever takes the key off a lease may revoke that lease.
class PutAttempts : public std::enable_shared_from_this<PutAttempts> {
 public:
  PutAttempts(RenewingPut put, AskFunction ask, std::function<void(const Result<RenewedKey>&)> done)
      : put_(std::move(put)), ask_(std::move(ask)), done_(std::move(done)) {}

  void Begin() {
    ++attempts_;
    Ask<pb::RangeResponse>(Method::kRange, ForKeys(put_.key), [this](auto& found) {
      if (!found.ok()) return done_(found.error());
      seen_ = found->kvs().empty() ? mvccpb::KeyValue() : std::move(*found->mutable_kvs(0));
      if (put_.condition && !put_.condition(seen_.mod_revision())) {
        return done_(RenewedKey{false, seen_.mod_revision(), kNoLease});
      }
      IsMarked(seen_.lease()) ? Inspect() : Grant();
    });
  }

 private:
  template <typename Response, typename Then>
  void Ask(Method method, const google::protobuf::MessageLite& request, Then then) {
    ask_(method, request.SerializeAsString(),
         [self = shared_from_this(), then](const Result<std::string>& answer) {
           Response response;
           const Status read = answer.ok() ? ParseMessage(*answer, response) : answer.error();
           auto result = read.ok() ? Result<Response>(std::move(response)) : read.error();
           then(result);
         });
  }

  template <typename Then>
  void AskForKeysOf(std::int64_t lease, Then then) {
    pb::LeaseTimeToLiveRequest request;
    request.set_id(lease);
    request.set_keys(true);
    Ask<pb::LeaseTimeToLiveResponse>(Method::kLeaseTimeToLive, request, std::move(then));
  }

  [[nodiscard]] bool last_attempt() const { return attempts_ == kMaxPutAttempts; }
  void Retry(const Error& cause) { last_attempt() ? done_(cause) : Begin(); }
  // The key's lease may be another user's.
  void GrantIfDenied(const Error& error) {
    error == errors::kPermissionDenied ? Grant() : done_(error);
  }

  void Inspect() {
    AskForKeysOf(seen_.lease(), [this](const auto& lease) {
      if (!lease.ok()) return GrantIfDenied(lease.error());
      const bool alone = lease->keys_size() == 1 && lease->keys(0) == put_.key;
      const bool fits = lease->grantedttl() == std::max(put_.ttl, kMinLeaseTtl);
      if (!alone || !fits) return Grant();
      Renew();
    });
  }

  void Renew() {
    pb::LeaseKeepAliveRequest request;
    request.set_id(seen_.lease());
    Ask<pb::LeaseKeepAliveResponse>(Method::kLeaseKeepAlive, request, [this](const auto& lease) {
      if (!lease.ok()) return GrantIfDenied(lease.error());
      if (lease->ttl() <= 0) return Grant();
      if (seen_.value() == put_.value) {
        return done_(RenewedKey{true, seen_.mod_revision(), LeaseId{seen_.lease()}});
      }
      last_attempt() ? Grant() : Write(seen_.lease());  // A new lease needs no compare.
    });
  }

  void Grant() {
    pb::LeaseGrantRequest request;
    request.set_id(NewMarkedLease());
    request.set_ttl(put_.ttl);
    Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request, [this](const auto& lease) {
      if (lease.ok()) return Write(lease->id());
      // Another caller may have taken the last lease of the quota for this very key.
      const bool again =
          lease.error() == errors::kOverQuota || lease.error() == errors::kLeaseExists;
      again ? Retry(lease.error()) : done_(lease.error());
    });
  }

  void Write(std::int64_t lease) {
    const bool granted = lease != seen_.lease();
    pb::TxnRequest txn;
    if (put_.condition) {
      CompareModified(txn, put_.key, seen_.mod_revision());
    } else if (!last_attempt()) {
      // Of several callers that find no lease, one writes, and the others then renew its lease.
      AddCompare(txn, put_.key, pb::Compare::LEASE).set_lease(seen_.lease());
    }
    AddRange(*txn.mutable_success(), put_.key).set_keys_only(true);
    AddPut(*txn.mutable_success(), put_.key, put_.value, lease);
    Ask<pb::TxnResponse>(Method::kTxn, txn, [this, lease, granted](const auto& answer) {
      if (answer.ok() && answer->succeeded()) return OnWritten(*answer, lease);
      const bool raced = answer.ok() || answer.error() == errors::kLeaseNotFound;
      const Error error =
          raced ? Error(Code::kAborted, "holdfast: other callers keep changing the key")
                : answer.error();
      const auto go_on = [this, raced, error] { raced ? Retry(error) : done_(error); };
      granted && (raced || !MayHaveBeenApplied(error)) ? Revoke(lease, go_on) : go_on();
    });
  }

  static bool MayHaveBeenApplied(const Error& error) {
    return error.code != Code::kPermissionDenied && error.code != Code::kResourceExhausted &&
           error.code != Code::kInvalidArgument && error.code != Code::kFailedPrecondition;
  }

  void OnWritten(const pb::TxnResponse& answer, std::int64_t lease) {
    const auto finish = [this, key = RenewedKey{true, answer.header().revision(), LeaseId{lease}}] {
      done_(key);
    };
    if (answer.responses().empty() || answer.responses(0).response_range().kvs().empty()) {
      return finish();
    }
    const std::int64_t old = answer.responses(0).response_range().kvs(0).lease();
    if (old == lease || !IsMarked(old)) return finish();
    AskForKeysOf(old, [this, old, finish](const auto& left) {
      left.ok() && left->keys().empty() ? Revoke(old, finish) : finish();
    });
  }

  // If this fails, the lease expires.
  void Revoke(std::int64_t lease, const std::function<void()>& then) {
    pb::LeaseRevokeRequest request;
    request.set_id(lease);
    Ask<pb::LeaseRevokeResponse>(Method::kLeaseRevoke, request, [then](const auto&) { then(); });
  }

  const RenewingPut put_;
  const AskFunction ask_;
  const std::function<void(const Result<RenewedKey>&)> done_;
  mvccpb::KeyValue seen_;  // All zero if the key is missing.
  int attempts_ = 0;
};
}  // namespace

void PutOrRenew(RenewingPut put, AskFunction ask,
                std::function<void(const Result<RenewedKey>&)> done) {
  std::make_shared<PutAttempts>(std::move(put), std::move(ask), std::move(done))->Begin();
}
}  // namespace holdfast::gateway
