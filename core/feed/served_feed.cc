#include "core/feed/served_feed.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/api/repeat.h"
#include "core/feed/local_call.h"

namespace holdfast::feed {
namespace {
using holdfastpb::FeedDown;
using holdfastpb::FeedReply;

// A read's answer goes by Relay if it is larger, or if this much is already waiting.
constexpr std::size_t kLargeReplyBytes = 256 << 10;
constexpr std::size_t kCrowdedBytes = 8 << 20;
// A feed with more than this waiting when another message comes has stopped reading, and is ended.
constexpr std::size_t kMaxQueuedBytes = 64 << 20;
// Past these, over all feeds, the two limits above fall to kLargeReplyBytes.
constexpr std::size_t kAllCrowdedBytes = 64 << 20;
constexpr std::size_t kMaxAllQueuedBytes = 512 << 20;
// Of forwarded requests, over all feeds. Past it only small ones are taken, as renewals are.
constexpr std::size_t kMaxRequestBytes = 512 << 20;
constexpr std::size_t kSmallRequestBytes = 1024;
constexpr std::size_t kMaxBarriers = 1024;
constexpr std::size_t kMaxLabelBytes = 256;

Error Stalled() { return errors::kTooManyRequests.Because("the proxy does not read its feed"); }
}  // namespace

bool IsForwardable(const MethodInfo* method) {
  if (method == nullptr || method->method == Method::kRelay) return false;
  return method->shape != CallShape::kBothStream || method->method == Method::kLeaseKeepAlive;
}

Status CheckCluster(Host& host, std::uint64_t expected) {
  if (expected == 0 || ClusterId{expected} == host.state().cluster) return {};
  return Error(Code::kFailedPrecondition, "etcdserver: cluster ID mismatch");
}

class ServedFeed::Forwarded final : public Call {
 public:
  Forwarded(ServedFeed& feed, std::uint64_t id, CallInfo info, std::string request)
      : Call(std::move(info), std::move(request)), feed_(feed), id_(id) {}

 private:
  void DoSend(std::string_view message) override {
    const Method method = info().method;
    use_relay_ = (message.size() > kLargeReplyBytes || feed_.crowded()) &&
                 method != Method::kLeaseKeepAlive &&
                 RepeatOf(method, request()) == Repeat::kHarmless;
    if (!use_relay_) answer_ = message;
  }
  void DoForewarn() override {
    use_relay_ = true;
    Finish({});
  }
  void DoFinish(const Status& status) override { feed_.Answer(id_, answer_, status, use_relay_); }

  ServedFeed& feed_;  // It cancels its calls when it closes.
  std::uint64_t id_;
  std::string answer_;
  bool use_relay_ = false;
};

ServedFeed::ServedFeed(Commons& commons, std::uint64_t number, CallPtr call)
    : commons_(&commons),
      number_(number),
      call_(std::move(call)),
      outflow_(commons.host.history(), *call_) {}

void ServedFeed::OnMessage(std::string_view message) {
  if (commons_ == nullptr || fault_) return;
  heard_ = true;
  Status status = ParseMessage(message, commons_->incoming);
  if (status.ok()) status = Take(commons_->incoming);
  if (!status.ok()) Fail(status.error());
}

Status ServedFeed::Take(holdfastpb::FeedUp& up) {
  if (up.has_hello() != (phase_ == Phase::kNew)) return Breach("a feed begins with one hello");
  if (up.has_hello()) HOLDFAST_TRY(Greet(up.hello()));
  const bool acts = up.requests_size() > 0 || up.barrier() != 0;
  if (phase_ != Phase::kOpen && (phase_ != Phase::kOpening || acts)) {
    return Breach("it did not wait for the feed to open");
  }
  const bool scarce = commons_->unsent_bytes > kMaxAllQueuedBytes;
  if (outflow_.queued_bytes() > (scarce ? kLargeReplyBytes : kMaxQueuedBytes)) return Stalled();
  for (const auto& caller : up.callers()) HOLDFAST_TRY(Introduce(caller));
  for (const std::uint64_t id : up.identify()) {
    const auto it = callers_.find(id);
    if (it == callers_.end()) return Breach("an unknown caller");
    if (!std::exchange(it->second.asked, true) && phase_ == Phase::kOpen) Identify(id);
  }
  for (const auto& subscription : up.subscribe()) HOLDFAST_TRY(Subscribe(subscription));
  for (const std::uint64_t id : up.unsubscribe()) {
    if (const auto it = subscriptions_.find(id); it != subscriptions_.end()) Erase(it);
  }
  HOLDFAST_TRY(Forward(up));
  for (const std::uint64_t id : up.cancel()) {
    if (const auto call = Release(id)) call->Cancel();
  }
  for (const std::uint64_t id : up.forget_callers()) {
    if (const auto node = callers_.extract(id)) Refund(caller_bytes_, node.mapped().weight);
  }
  if (up.barrier() != 0) AskBarrier(up.barrier());
  if (phase_ == Phase::kOpening && !up.more()) phase_ = Phase::kWaiting;
  pinged_ = pinged_ || up.ping();
  if (pinged_ || phase_ != Phase::kOpen) Schedule();
  return {};
}

Status ServedFeed::Greet(const holdfastpb::FeedHello& hello) {
  if (hello.protocol() == 0) return Breach("the hello names no protocol");
  if (std::max({hello.name().size(), hello.zone().size(), hello.version().size()}) >
      kMaxLabelBytes) {
    return Breach("its name, zone or version is over 256 bytes");
  }
  if (hello.revision() < 0) return Breach("a negative revision");
  HOLDFAST_TRY(CheckCluster(commons_->host, hello.cluster_id()));
  hello_ = hello;
  hello_.DiscardUnknownFields();
  phase_ = Phase::kOpening;
  // A new proxy has no past to hold the host to, and should not begin with a long outdated state.
  const bool fresh = hello.applied_index() == 0 && commons_->host.state().problem.empty();
  if (CaughtUp() && !fresh) return {};
  ++awaited_;
  commons_->host.Barrier([weak = weak_from_this()](const Status& status) {
    const auto self = weak.lock();
    if (!self || self->commons_ == nullptr) return;
    --self->awaited_;
    self->Schedule();
    if (!status.ok()) return self->Fail(status.error());
    // The barrier brought in all that the cluster ever acknowledged.
    if (!self->CaughtUp()) {
      self->Fail(Error(Code::kDataLoss, "holdfast: the cluster is older than the proxy's copy"));
    }
  });
  return {};
}

bool ServedFeed::CaughtUp() const {
  const Host& host = commons_->host;
  return Raw(host.applied()) >= hello_.applied_index() &&
         Raw(host.history().revision()) >= std::max(hello_.revision(), hello_.seen_revision());
}

// Each step waits for the one before: the host catches up, then identifies the callers, then holds
// the ranges that they may read.
void ServedFeed::Open() {
  if (phase_ == Phase::kWaiting && awaited_ == 0) {
    phase_ = Phase::kIdentifying;
    for (const auto& [id, caller] : callers_) {
      if (caller.asked) Identify(id);
    }
  }
  if (phase_ == Phase::kIdentifying && awaited_ == 0) {
    phase_ = Phase::kSubscribing;
    for (auto it = subscriptions_.begin(); it != subscriptions_.end();) {
      const auto entry = it++;
      AskHold(entry, FindReader(entry->second));
    }
  }
  if (phase_ != Phase::kSubscribing) return;
  const auto waits = [&](std::uint64_t id) {
    return subscriptions_.at(id).hold->state() == Hold::State::kPending;
  };
  if (std::ranges::any_of(pending_, waits)) return;
  const Revision position =
      hello_.revision() == 0 ? commons_->dispatched : Revision(hello_.revision());
  outflow_.Start(position);
  SettleHolds(position);
  phase_ = Phase::kOpen;
  Seal(position);
}

Status ServedFeed::Forward(holdfastpb::FeedUp& up) {
  const MethodInfo* method = nullptr;
  for (holdfastpb::FeedRequest& request : *up.mutable_requests()) {
    if (!request.method().empty()) method = FindMethod(request.method());
    const auto caller = callers_.find(request.caller());
    if (caller == callers_.end()) return Breach("an unknown caller");
    if (calls_.size() >= 2 * kMaxCalls) return Breach("too many calls");
    if (calls_.contains(request.id())) return Breach("a call's id is in use");
    if (!IsForwardable(method) || method->shape == CallShape::kServerStream) {
      Answer(request.id(), {}, Error(Code::kUnimplemented, "unknown method"), false);
      continue;
    }
    if (request.body().size() > kSmallRequestBytes && commons_->request_bytes > kMaxRequestBytes) {
      Answer(request.id(), {}, errors::kTooManyRequests.Because("too many proxies' calls wait"),
             false);
      continue;
    }
    CallInfo info = InfoFor(method->method, caller->second.credentials);
    info.stamp = {request.session(), request.sequence(), request.floor()};
    const bool streams = method->shape == CallShape::kBothStream;
    const auto call =
        std::make_shared<Forwarded>(*this, request.id(), std::move(info),
                                    streams ? std::string() : std::move(*request.mutable_body()));
    calls_.emplace_hint(calls_.end(), request.id(), call);
    commons_->request_bytes += call->request().size();
    commons_->host.Serve(call);
    if (streams) {
      call->Deliver(request.body());
      call->HalfClose();
    }
  }
  return {};
}

void ServedFeed::Answer(std::uint64_t id, std::string_view body, const Status& status,
                        bool use_relay) {
  std::string head;
  wire::AppendNumber(head, FeedReply::kIdFieldNumber, id);
  if (status.ok()) {
    wire::AppendNumber(head, FeedReply::kUseRelayFieldNumber, use_relay);
    wire::AppendTag(head, FeedReply::kBodyFieldNumber, body.size());
  } else {
    holdfastpb::FeedError error;
    ToWire(status.error(), error);
    wire::AppendBytes(head, FeedReply::kErrorFieldNumber, error.SerializeAsString());
    body = {};
  }
  wire::AppendTag(notices_, FeedDown::kRepliesFieldNumber, head.size() + body.size());
  notices_.append(head).append(body);
  CountUnsent();
  // The call is still on the stack, so it is freed in the next run.
  if (auto call = Release(id)) answered_.push_back(std::move(call));
  Schedule();
}

std::shared_ptr<ServedFeed::Forwarded> ServedFeed::Release(std::uint64_t id) {
  auto node = calls_.extract(id);
  if (!node) return nullptr;
  commons_->request_bytes -= node.mapped()->request().size();
  return std::move(node.mapped());
}

bool ServedFeed::crowded() const {
  const bool scarce = commons_ != nullptr && commons_->unsent_bytes > kAllCrowdedBytes;
  return unsent_bytes_ > (scarce ? kLargeReplyBytes : kCrowdedBytes);
}

void ServedFeed::CountUnsent() {
  if (commons_ == nullptr) return;
  commons_->unsent_bytes -= std::exchange(unsent_bytes_, notices_.size() + outflow_.queued_bytes());
  commons_->unsent_bytes += unsent_bytes_;
}

void ServedFeed::AskBarrier(std::uint64_t number) {
  if (++barriers_ > kMaxBarriers) return Fail(Breach("too many barriers"));
  commons_->host.Barrier([weak = weak_from_this(), number](const Status& status) {
    const auto self = weak.lock();
    if (!self) return;
    --self->barriers_;
    std::uint64_t& newest = status.ok() ? self->passed_barrier_ : self->failed_barrier_;
    newest = std::max(newest, number);
    self->Schedule();
  });
}

void ServedFeed::Seal(Revision revision) {
  if (std::exchange(state_told_, commons_->state_number) != commons_->state_number) {
    const HostState& state = commons_->state;
    holdfastpb::FeedState out;
    out.set_protocol(kProtocol);
    out.set_cluster_id(Raw(state.cluster));
    out.set_member_id(Raw(state.member));
    out.set_term(Raw(state.term));
    out.set_max_request_bytes(state.max_request_bytes);
    out.set_auth_enabled(state.auth_enabled);
    out.set_problem(state.problem);
    if (!state.problem.empty()) out.set_out_of_touch_us(commons_->host.out_of_touch().count());
    for (const std::string& url : state.member_urls) out.add_member_urls(url);
    for (const ClusterId id : state.ancestors) out.add_ancestors(Raw(id));
    wire::AppendBytes(notices_, FeedDown::kStateFieldNumber, out.SerializeAsString());
  }
  wire::AppendNumber(notices_, FeedDown::kBarrierFieldNumber, std::exchange(passed_barrier_, 0));
  wire::AppendNumber(notices_, FeedDown::kFailedBarrierFieldNumber,
                     std::exchange(failed_barrier_, 0));
  if (!std::exchange(pinged_, false) && notices_.empty()) return;
  wire::AppendNumber(notices_, FeedDown::kAppliedIndexFieldNumber, Raw(commons_->host.applied()));
  outflow_.Post(revision, std::exchange(notices_, {}));
}

void ServedFeed::Run(std::int64_t& budget) {
  answered_.clear();
  if (!fault_ && !call_->done())
    phase_ == Phase::kOpen ? SettleHolds(commons_->dispatched) : Open();
  scheduled_ = false;
  if (fault_) call_->Finish(*fault_);
  if (call_->done() || phase_ != Phase::kOpen) return;
  Seal(commons_->dispatched);
  if (const Status status = outflow_.Pump(budget, ended_); !status.ok())
    return call_->Finish(status);
  CountUnsent();
  while (!ended_.empty() && subscriptions_.at(*ended_.begin()).last <= outflow_.position()) {
    Erase(subscriptions_.find(*ended_.begin()));
  }
  if (!outflow_.idle() && call_->HasRoom()) Schedule();
}

void ServedFeed::Offer(const Change& change, std::uint64_t serial) {
  if (std::exchange(last_offer_, serial) == serial || outflow_.behind()) return;
  outflow_.Offer(change);
  Schedule();
}

void ServedFeed::Schedule() {
  if (commons_ == nullptr || std::exchange(scheduled_, true)) return;
  commons_->runnable.push_back(number_);
  if (commons_->runnable.size() == 1) commons_->host.Wake();
}

void ServedFeed::Fail(const Error& error) {
  if (!fault_) fault_ = error;
  Schedule();
}

void ServedFeed::Close() {
  while (!subscriptions_.empty()) Erase(subscriptions_.begin());
  Refund(caller_bytes_, caller_bytes_);
  commons_->unsent_bytes -= unsent_bytes_;
  for (const auto& [id, call] : calls_) commons_->request_bytes -= call->request().size();
  commons_ = nullptr;
  for (const auto& [id, call] : std::exchange(calls_, {})) call->Cancel();
  callers_.clear();
}

void ServedFeed::Describe(holdfastpb::ProxyView& out) const {
  out.set_name(hello_.name());
  out.set_zone(hello_.zone());
  out.set_version(hello_.version());
  out.set_address(call_->info().credentials->address);
  out.set_lag(commons_->host.history().revision() - outflow_.position());
}
}  // namespace holdfast::feed
