#include "core/server/handlers/keep_alives.h"

#include <algorithm>
#include <deque>

#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/lease_ttl.h"
#include "core/api/parse.h"
#include "core/api/wire_scan.h"
#include "core/server/admission/write_proposer.h"
#include "core/state/store/lease_rules.h"

namespace holdfast {
namespace pb = etcdserverpb;

class KeepAlives::Stream : public CallListener, public std::enable_shared_from_this<Stream> {
 public:
  Stream(KeepAlives& keep_alives, std::uint64_t place, CallPtr served)
      : owner(&keep_alives), number(place), call(std::move(served)) {}
  ~Stream() override {
    if (owner != nullptr) owner->streams_.erase(number);
  }

  void OnMessage(std::string_view message) override {
    pb::LeaseKeepAliveRequest request;
    HOLDFAST_TRY_OR_FINISH(call, ParseMessage(message, request));
    if (queued.size() >= kMaxQueued) {
      return call->Finish(errors::kTooManyRequests.Because("too many renewals are unanswered"));
    }
    queued.push_back({LeaseId{request.id()}});
    owner->Schedule(shared_from_this());
  }
  void OnHalfClose() override {
    half_closed = true;
    owner->Schedule(shared_from_this());
  }
  void OnRoom() override { owner->Schedule(shared_from_this()); }

  // A late grant is served as a stream of one renewal, as their answers have the same fields.
  [[nodiscard]] bool is_grant() const { return call->info().method == Method::kLeaseGrant; }

  KeepAlives* owner;
  const std::uint64_t number;
  const CallPtr call;
  CallerPtr caller;  // Null until the stream has been authorised.
  std::deque<Queued> queued;
  bool busy = false;  // It is in one batch at a time, which keeps its answers in order.
  bool half_closed = false;
};

KeepAlives::~KeepAlives() {
  for (const auto& [number, weak] : streams_) {
    const StreamPtr stream = weak.lock();
    stream->owner = nullptr;
    stream->call->Listen(nullptr);
  }
}

KeepAlives::StreamPtr KeepAlives::Open(const CallPtr& call) {
  auto stream = std::make_shared<Stream>(*this, ++opened_, call);
  streams_.emplace(stream->number, stream);
  call->Listen(stream);
  return stream;
}

void KeepAlives::Serve(const CallPtr& call) {
  authorizer_.Admit(call, [this, stream = Open(call)](Request request) {
    stream->caller = std::move(request.caller);
    Schedule(stream);
  });
}

void KeepAlives::AnswerGrant(const Request& request, const Outcome& outcome, Instant proposed) {
  if (member_.now - proposed <= kLeaseGrace) {
    return member_.Reply(*request.call, outcome.revision, outcome.body);
  }
  const std::uint64_t id = wire::FindNumber(outcome.body, pb::LeaseGrantResponse::kIDFieldNumber);
  const StreamPtr stream = Open(request.call);
  stream->caller = request.caller;
  stream->queued.push_back({LeaseId{static_cast<std::int64_t>(id)}});
  stream->OnHalfClose();
}

// A grant has been applied, so its error must not say that it was not.
void KeepAlives::End(Stream& stream, const std::string& reason) {
  if (stream.is_grant()) return stream.call->Finish(errors::kTimedOut.Because(reason));
  member_.Redirect(*stream.call, reason);
}

void KeepAlives::Schedule(const StreamPtr& stream) {
  if (stream->busy || stream->caller == nullptr || stream->call->done()) return;
  if (stream->queued.empty()) {
    if (stream->half_closed) stream->call->Finish({});
  } else if (stream->call->HasRoom()) {
    stream->busy = true;
    ready_.push_back(stream);
    member_.consensus.Wake();
  }
}

void KeepAlives::Turn() {
  for (const auto& [batch, outcome] : std::exchange(applied_, {})) Answer(batch, outcome);
  const std::vector<StreamPtr> ready = std::exchange(ready_, {});
  for (auto next = ready.begin(); next != ready.end();) {
    Batch batch{{}, member_.now};
    std::string renewals;
    for (std::size_t room = kMaxInCommand; room > 0 && next != ready.end(); ++next) {
      Stream& stream = **next;
      std::vector<Queued>& taken = batch.parts.emplace_back(*next, std::vector<Queued>()).second;
      const Principal principal =
          AtFeatureLevel(stream.caller->principal, member_.status().feature_level);
      for (; room > 0 && !stream.queued.empty(); --room, stream.queued.pop_front()) {
        taken.push_back(stream.queued.front());
        AppendRenewal(renewals, principal, taken.back().id);
      }
    }
    Propose(std::move(batch), renewals);
  }
}

void KeepAlives::Propose(Batch batch, std::string_view renewals) {
  ProposeInternal(member_.consensus, Op::kRenew, renewals, {},
                  [this, batch = std::move(batch)](Result<Outcome> outcome) mutable {
                    if (outcome.ok()) {
                      applied_.emplace_back(std::move(batch), std::move(outcome).value());
                      return member_.consensus.Wake();
                    }
                    for (const auto& [stream, leases] : batch.parts) {
                      End(*stream, outcome.error().ToString());
                    }
                  });
}

void KeepAlives::Answer(const Batch& batch, const Outcome& outcome) {
  const Duration elapsed = member_.now - batch.proposed;
  ByteReader results(outcome.body);
  for (const auto& [stream, leases] : batch.parts) {
    // Answers keep their order, so all that follow a repeated renewal are repeated with it.
    std::vector<Queued> again;
    for (const auto [id, repeated] : leases) {
      const Renewed renewed = ReadRenewed(results);
      const std::optional<std::int64_t> ttl = TtlToAnswer(renewed.value_or(0), elapsed, repeated);
      if (!ttl || !again.empty()) {
        again.push_back({id, /*repeated=*/true});
      } else if (*ttl == 0 && stream->is_grant()) {
        End(*stream, "the lease was lost before its grant could be answered");
      } else if (!renewed) {
        Deny(*stream, id);
      } else {
        std::string message;
        wire::AppendHeader(message, member_.HeaderAt(outcome.revision));
        wire::AppendNumber(message, pb::LeaseKeepAliveResponse::kIDFieldNumber, Raw(id));
        wire::AppendNumber(message, pb::LeaseKeepAliveResponse::kTTLFieldNumber, *ttl);
        if (!stream->is_grant()) member_.meter.CountMessage(*stream->call, message.size(), elapsed);
        stream->call->Send(message);
      }
    }
    stream->queued.insert(stream->queued.begin(), again.begin(), again.end());
    stream->busy = false;
    Schedule(stream);
  }
}

// The command's answer says only that it was refused, so the reason is worked out again.
void KeepAlives::Deny(Stream& stream, LeaseId id) {
  if (stream.call->done()) return;
  const Store& store = member_.store;
  const Result<IdentityPtr> who = store.access.Identify(stream.caller->principal);
  Status reason = who.ok() ? Status() : who.error();
  if (const Lease* lease = store.leases.Find(id); lease != nullptr && who.ok()) {
    reason = AuthorizeLease(store, **who, id, *lease, LeaseUse::kRenew);
  }
  authorizer_.Refuse(*stream.call, stream.caller->principal.user,
                     reason.ok() ? Error(errors::kPermissionDenied) : reason.error());
}

void KeepAlives::RedirectAll(const std::string& reason) {
  std::vector<StreamPtr> all;
  all.reserve(streams_.size());
  for (const auto& [number, weak] : streams_) all.push_back(weak.lock());
  for (const StreamPtr& stream : all) End(*stream, reason);
}
}  // namespace holdfast
