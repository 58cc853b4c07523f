#include "cli/bench/workloads/watchers_and_leases.h"

#include <algorithm>
#include <utility>

#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/etcd/watch.pb.h"
#include "core/api/parse.h"

namespace holdfast::cli::bench {
namespace {
namespace pb = etcdserverpb;
constexpr std::int64_t kRevokesInFlight = 64;
}  // namespace

Status Watchers::Open(std::int64_t count, std::int64_t per_stream,
                      const std::function<KeyRange(std::int64_t)>& range_of,
                      std::function<void(std::string_view)> on_event) {
  on_event_ = std::move(on_event);
  const auto on_end = [this](const Status& status) {
    Fail(status.ok() ? Error(Code::kUnavailable, "the server ended a watch") : status.error());
  };
  for (std::int64_t asked = 0; asked < count;) {
    const CallPtr& stream = streams_.emplace_back(
        connections_.Start(Method::kWatch, "", kNever,
                           {[this](std::string_view message) { OnMessage(message); }, on_end}));
    for (const std::int64_t end = std::min(count, asked + per_stream); asked < end; ++asked) {
      const KeyRange range = range_of(asked);
      pb::WatchRequest request;
      pb::WatchCreateRequest& create = *request.mutable_create_request();
      create.set_key(range.WireKey());
      if (!range.single()) create.set_range_end(range.WireEnd());
      create.set_prev_kv(true);
      stream->Deliver(request.SerializeAsString());
    }
    if (!driver_.Await([&] { return failure_ || created_ == asked; })) {
      return errors::kDeadlineExceeded.Because("a watch was not confirmed");
    }
    if (failure_) return *failure_;
    if (driver_.interrupted()) return Error(Code::kCancelled, "interrupted");
  }
  return {};
}

void Watchers::Close() {
  for (const CallPtr& stream : std::exchange(streams_, {})) stream->Cancel();
}

void Watchers::OnMessage(std::string_view message) {
  pb::WatchResponse response;
  if (const Status parsed = ParseMessage(message, response); !parsed.ok()) {
    return Fail(parsed.error());
  }
  if (response.canceled()) {
    const bool compacted = response.compact_revision() != 0;
    return Fail({Code::kAborted, "the server cancelled a watch",
                 compacted ? "it fell behind a compaction" : response.cancel_reason()});
  }
  if (response.created()) ++created_;
  for (const auto& event : response.events()) on_event_(event.kv().value());
}

void Watchers::Fail(const Error& error) {
  failure_ = error;
  driver_.stats().CountError(error);
}

Request Leases::Grant() {
  pb::LeaseGrantRequest request;
  request.set_ttl(seconds_);
  const auto keep = [this](std::string_view answer) -> Status {
    pb::LeaseGrantResponse response;
    HOLDFAST_TRY(ParseMessage(answer, response));
    ids_.push_back(response.id());
    return {};
  };
  return {"lease", Method::kLeaseGrant, request.SerializeAsString(), keep, EstimateStoredBytes(0)};
}

Status Leases::RevokeAll() {
  const std::vector<std::int64_t> ids = std::exchange(ids_, {});
  auto next = ids.begin();
  return driver_.Complete(
      "revoking the leases", Purpose::kCleanUp, {kRevokesInFlight, std::ssize(ids)}, [&] {
        pb::LeaseRevokeRequest request;
        request.set_id(*next++);
        Request revoke{"revoke", Method::kLeaseRevoke, request.SerializeAsString()};
        revoke.ignored_error = &errors::kLeaseNotFound;
        return revoke;
      });
}
}  // namespace holdfast::cli::bench
