#include "core/feed/served_feed.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/local_call.h"
#include "core/api/parse.h"

namespace holdfast::feed {
namespace {
using holdfastpb::FeedDown;
using holdfastpb::FeedReply;

// A read's answer goes by Relay if it is larger, or if this much is already waiting.
constexpr std::size_t kLargeReplyBytes = 256 << 10;
constexpr std::size_t kCongestedBytes = 8 << 20;
// A feed with more than this waiting when another message comes has stopped reading, and is ended.
constexpr std::size_t kMaxQueuedBytes = 64 << 20;
// Past these, over all feeds, the two limits above fall to kLargeReplyBytes.
constexpr std::size_t kAllCongestedBytes = 64 << 20;
constexpr std::size_t kMaxAllQueuedBytes = 512 << 20;
// Of forwarded requests, over all feeds. Past it only small ones are taken, as renewals are.
constexpr std::size_t kMaxRequestBytes = 512 << 20;
constexpr std::size_t kSmallRequestBytes = 1024;
// Of an answer in parts, how many may be on their way. While the feed is congested, only one may.
constexpr std::size_t kPartsAhead = 16;
constexpr std::size_t kMaxReadIndexes = 1024;
constexpr std::size_t kMaxLabelBytes = 256;
constexpr std::size_t kMaxTlsViewBytes = 4096;  // A larger one is ignored.

Error Stalled() { return errors::kTooManyRequests.Because("the proxy does not read its feed"); }
}  // namespace

bool IsForwardable(const MethodInfo* method) {
  if (method == nullptr || method->method == Method::kRelay) return false;
  return method->shape != CallShape::kBothStream || method->method == Method::kLeaseKeepAlive;
}

Status CheckCluster(Host& host, std::uint64_t expected) {
  if (expected == 0 || expected == host.state().cluster_id()) return {};
  return Error(Code::kFailedPrecondition, "etcdserver: cluster ID mismatch");
}

class ServedFeed::Forwarded final : public Call {
 public:
  Forwarded(ServedFeed& feed, std::uint64_t id, CallInfo info, std::string request)
      : Call(std::move(info), std::move(request)), feed_(feed), id_(id) {}

  [[nodiscard]] bool HasRoom() const override {
    return parts_ahead_ == 0 || (!done() && parts_ahead_ < kPartsAhead && !feed_.congested());
  }
  void OnPartTaken() {
    parts_ahead_ -= std::min<std::size_t>(parts_ahead_, 1);
    if (HasRoom()) NotifyRoom();
  }

 private:
  void DoAnnounce(std::size_t size) override {
    in_parts_ = true;
    size_ = size;
  }
  void DoSend(std::string_view message) override {
    if (in_parts_) {
      ++parts_ahead_;
      return feed_.AnswerInPart(id_, message, std::exchange(size_, 0));
    }
    const Method method = info().method;
    use_relay_ = (message.size() > kLargeReplyBytes || feed_.congested()) &&
                 method != Method::kLeaseKeepAlive &&
                 IdempotencyOf(method, request()) == Idempotency::kIdempotent;
    if (!use_relay_) answer_ = message;
    usage().counted_elsewhere |= use_relay_;
  }
  void DoAnnounceLarge() override {
    use_relay_ = usage().counted_elsewhere = true;
    Finish({});
  }
  void DoFinish(const Status& status) override { feed_.Answer(id_, answer_, status, use_relay_); }

  ServedFeed& feed_;  // It cancels its calls when it closes.
  std::uint64_t id_;
  std::string answer_;
  bool use_relay_ = false;
  bool in_parts_ = false;
  std::size_t size_ = 0;  // Of an answer in parts, until the first has left.
  std::size_t parts_ahead_ = 0;
};

ServedFeed::ServedFeed(FeedServerState& server, std::uint64_t number, CallPtr call)
    : server_(&server),
      number_(number),
      call_(std::move(call)),
      sender_(server.host.history(), *call_) {
  callers_.emplace(server, notices_, [this] { Schedule(); });
  subscriptions_.emplace(server, *this, *callers_, sender_, notices_);
}

void ServedFeed::OnMessage(std::string_view message) {
  if (server_ == nullptr || error_) return;
  heard_ = true;
  Status status = ParseMessage(message, server_->incoming);
  if (status.ok()) status = Take(server_->incoming);
  if (!status.ok()) Fail(status.error());
}

Status ServedFeed::Take(holdfastpb::FeedUp& up) {
  if (up.has_hello() != (phase_ == Phase::kNew))
    return ProtocolError("a feed begins with one hello");
  if (up.has_hello()) HOLDFAST_TRY(OnHello(up.hello()));
  const bool acts = up.requests_size() > 0 || up.barrier() != 0;
  if (phase_ != Phase::kOpen && (phase_ != Phase::kOpening || acts)) {
    return ProtocolError("it did not wait for the feed to open");
  }
  const bool scarce = server_->unsent_bytes > kMaxAllQueuedBytes;
  if (sender_.queued_bytes() > (scarce ? kLargeReplyBytes : kMaxQueuedBytes)) return Stalled();
  if (!up.tls().empty() && up.tls().size() <= kMaxTlsViewBytes) tls_ = up.tls();
  const bool open = phase_ == Phase::kOpen;
  for (const auto& caller : up.callers()) {
    HOLDFAST_TRY(callers_->Register(caller, call_->info().credentials));
  }
  for (const std::uint64_t id : up.identify()) HOLDFAST_TRY(callers_->RequestGrant(id, open));
  for (const auto& range : up.subscribe()) HOLDFAST_TRY(subscriptions_->Add(range, open));
  for (const std::uint64_t id : up.unsubscribe()) subscriptions_->Remove(id);
  HOLDFAST_TRY(Forward(up));
  for (const std::uint64_t id : up.cancel()) {
    if (const auto call = Release(id)) call->Cancel();
  }
  for (const std::uint64_t id : up.taken()) {
    if (const auto call = calls_.find(id); call != calls_.end()) {
      std::shared_ptr(call->second)->OnPartTaken();
    }
  }
  if (up.has_usage() && open) OnUsage(up.usage());
  for (const std::uint64_t id : up.forget_callers()) callers_->Forget(id);
  if (up.barrier() != 0) RequestReadIndex(up.barrier());
  if (phase_ == Phase::kOpening && !up.more()) phase_ = Phase::kWaiting;
  pinged_ = pinged_ || up.ping();
  if (pinged_ || !open || up.subscribe_size() > 0) Schedule();
  return {};
}

Status ServedFeed::OnHello(const holdfastpb::FeedHello& hello) {
  if (hello.protocol() == 0) return ProtocolError("the hello names no protocol");
  if (std::max({hello.name().size(), hello.zone().size(), hello.version().size()}) >
      kMaxLabelBytes) {
    return ProtocolError("its name, zone or version is over 256 bytes");
  }
  if (hello.revision() < 0) return ProtocolError("a negative revision");
  HOLDFAST_TRY(CheckCluster(server_->host, hello.cluster_id()));
  hello_ = hello;
  hello_.DiscardUnknownFields();
  phase_ = Phase::kOpening;
  // A new proxy names no revision to wait for, and should not begin with an outdated state.
  const bool fresh = hello.applied_index() == 0 && server_->host.state().problem().empty();
  if (CaughtUp() && !fresh) return {};
  catching_up_ = true;
  server_->host.ReadIndex([weak = weak_from_this()](const Status& status) {
    const auto self = weak.lock();
    if (!self || self->server_ == nullptr) return;
    self->catching_up_ = false;
    self->Schedule();
    if (!status.ok()) return self->Fail(status.error());
    // The ReadIndex brought in all that the cluster ever acknowledged.
    if (!self->CaughtUp()) {
      self->Fail(Error(Code::kDataLoss, "holdfast: the cluster is older than the proxy's copy"));
    }
  });
  return {};
}

void ServedFeed::OnUsage(std::string_view report) {
  const UsageMeter& meter = server_->host.meter();
  if (!usage_) usage_.emplace(meter.ledger(), call_->info().credentials->address);
  const std::set<std::string_view> users = callers_->Users();
  const bool auth_enabled = server_->host.state().auth_enabled();
  usage_->Read(report, meter.now(), [&](const std::string& user) {
    return user.empty() ? !auth_enabled : users.contains(user);
  });
}

bool ServedFeed::CaughtUp() const {
  const Host& host = server_->host;
  return Raw(host.applied()) >= hello_.applied_index() &&
         Raw(host.history().revision()) >= std::max(hello_.revision(), hello_.seen_revision());
}

// Each step waits for the one before: the host catches up, then identifies the callers, then
// subscribes to the ranges that they may read.
void ServedFeed::Open() {
  if (phase_ == Phase::kWaiting && !catching_up_) {
    phase_ = Phase::kIdentifying;
    callers_->IdentifyAll();
  }
  if (phase_ == Phase::kIdentifying && !callers_->identifying()) {
    phase_ = Phase::kSubscribing;
    subscriptions_->RequestAll();
  }
  if (phase_ != Phase::kSubscribing || subscriptions_->waiting_for_host()) return;
  const Revision position =
      hello_.revision() == 0 ? server_->dispatched : Revision(hello_.revision());
  sender_.Start(position);
  subscriptions_->StartLive(position);
  phase_ = Phase::kOpen;
  QueueNotices(position);
}

Status ServedFeed::Forward(holdfastpb::FeedUp& up) {
  const MethodInfo* method = nullptr;
  for (holdfastpb::FeedRequest& request : *up.mutable_requests()) {
    if (!request.method().empty()) method = FindMethod(request.method());
    const FeedCallers::Caller* caller = callers_->Find(request.caller());
    if (caller == nullptr) return ProtocolError("an unknown caller");
    if (calls_.size() >= 2 * kMaxCalls) return ProtocolError("too many calls");
    if (calls_.contains(request.id())) return ProtocolError("a call's id is in use");
    if (!IsForwardable(method) || method->shape == CallShape::kServerStream) {
      Answer(request.id(), {}, Error(Code::kUnimplemented, "unknown method"), false);
      continue;
    }
    if (request.body().size() > kSmallRequestBytes && server_->request_bytes > kMaxRequestBytes) {
      Answer(request.id(), {}, errors::kTooManyRequests.Because("too many proxies' calls wait"),
             false);
      continue;
    }
    CallInfo info = InfoFor(method->method, caller->credentials);
    info.stamp = {request.session(), request.sequence(), request.floor()};
    info.takes_parts = request.takes_parts();
    if (request.has_freshness()) info.freshness = FromWire(request.freshness());
    const bool streams = method->shape == CallShape::kBothStream;
    const auto call =
        std::make_shared<Forwarded>(*this, request.id(), std::move(info),
                                    streams ? std::string() : std::move(*request.mutable_body()));
    calls_.emplace_hint(calls_.end(), request.id(), call);
    server_->request_bytes += call->request().size();
    server_->service.Serve(call);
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
  AddReply(head, body);
  // The call is still on the stack, so it is freed in the next run.
  if (auto call = Release(id)) answered_.push_back(std::move(call));
}

void ServedFeed::AnswerInPart(std::uint64_t id, std::string_view part, std::size_t size) {
  std::string head;
  wire::AppendNumber(head, FeedReply::kIdFieldNumber, id);
  wire::AppendNumber(head, FeedReply::kPartFieldNumber, true);
  wire::AppendNumber(head, FeedReply::kSizeFieldNumber, size);
  wire::AppendTag(head, FeedReply::kBodyFieldNumber, part.size());
  AddReply(head, part);
}

void ServedFeed::AddReply(std::string_view head, std::string_view body) {
  wire::AppendTag(notices_, FeedDown::kRepliesFieldNumber, head.size() + body.size());
  notices_.append(head).append(body);
  CountUnsent();
  Schedule();
}

std::shared_ptr<ServedFeed::Forwarded> ServedFeed::Release(std::uint64_t id) {
  auto node = calls_.extract(id);
  if (!node) return nullptr;
  server_->request_bytes -= node.mapped()->request().size();
  return std::move(node.mapped());
}

bool ServedFeed::congested() const {
  const bool scarce = server_ != nullptr && server_->unsent_bytes > kAllCongestedBytes;
  return unsent_bytes_ > (scarce ? kLargeReplyBytes : kCongestedBytes);
}

void ServedFeed::CountUnsent() {
  if (server_ == nullptr) return;
  server_->unsent_bytes -= std::exchange(unsent_bytes_, notices_.size() + sender_.queued_bytes());
  server_->unsent_bytes += unsent_bytes_;
}

void ServedFeed::RequestReadIndex(std::uint64_t number) {
  if (++pending_reads_ > kMaxReadIndexes) return Fail(ProtocolError("too many barriers"));
  server_->host.ReadIndex([weak = weak_from_this(), number](const Status& status) {
    const auto self = weak.lock();
    if (!self) return;
    --self->pending_reads_;
    std::uint64_t& newest = status.ok() ? self->passed_read_ : self->failed_read_;
    newest = std::max(newest, number);
    self->Schedule();
  });
}

void ServedFeed::QueueNotices(Revision revision) {
  if (std::exchange(state_sent_, server_->state_number) != server_->state_number) {
    holdfastpb::FeedState out;
    static_cast<void>(out.ParseFromString(server_->state));
    out.set_protocol(kProtocol);
    if (!out.problem().empty()) out.set_out_of_touch_us(server_->host.out_of_touch().count());
    wire::AppendBytes(notices_, FeedDown::kStateFieldNumber, out.SerializeAsString());
    if (std::exchange(trust_sent_, server_->trust) != server_->trust && trust_sent_)
      wire::AppendBytes(notices_, FeedDown::kTrustFieldNumber, *trust_sent_);
  }
  wire::AppendNumber(notices_, FeedDown::kBarrierFieldNumber, std::exchange(passed_read_, 0));
  wire::AppendNumber(notices_, FeedDown::kFailedBarrierFieldNumber, std::exchange(failed_read_, 0));
  if (!std::exchange(pinged_, false) && notices_.empty()) return;
  wire::AppendNumber(notices_, FeedDown::kAppliedIndexFieldNumber, Raw(server_->host.applied()));
  sender_.QueueNotices(revision, std::exchange(notices_, {}));
}

void ServedFeed::Run(std::int64_t& budget) {
  answered_.clear();
  if (!error_ && !call_->done())
    phase_ == Phase::kOpen ? subscriptions_->StartLive(server_->dispatched) : Open();
  scheduled_ = false;
  if (error_) call_->Finish(*error_);
  if (call_->done() || phase_ != Phase::kOpen) return;
  QueueNotices(server_->dispatched);
  if (const Status status = subscriptions_->Flush(budget); !status.ok())
    return call_->Finish(status);
  CountUnsent();
  if (!sender_.idle() && call_->HasRoom()) Schedule();
}

void ServedFeed::Offer(const Change& change, std::uint64_t serial, std::int64_t& budget) {
  if (std::exchange(last_offer_, serial) == serial || sender_.behind()) return;
  sender_.Offer(change, budget);
  Schedule();
}

void ServedFeed::Recheck() {
  callers_->Recheck();
  if (server_->host.state().auth_enabled() && phase_ >= Phase::kSubscribing)
    subscriptions_->EndForbidden();
  if (notices_.empty() && state_sent_ == server_->state_number) return;
  Schedule();
  if (phase_ != Phase::kOpen) return;
  // The notices must not slip behind changes that come later in this turn.
  QueueNotices(server_->dispatched);
  sender_.FallBehind(server_->dispatched);
}

void ServedFeed::ReviewSubscriptions() {
  if (const Status status = subscriptions_->Review(); !status.ok()) Fail(status.error());
  if (subscriptions_->starting() || !notices_.empty()) Schedule();
}

void ServedFeed::Schedule() {
  if (server_ == nullptr || std::exchange(scheduled_, true)) return;
  server_->runnable.push_back(number_);
  if (server_->runnable.size() == 1) server_->host.Wake();
}

void ServedFeed::Fail(const Error& error) {
  if (!error_) error_ = error;
  Schedule();
}

void ServedFeed::Close() {
  usage_.reset();
  subscriptions_.reset();
  callers_.reset();
  server_->unsent_bytes -= unsent_bytes_;
  for (const auto& [id, call] : calls_) server_->request_bytes -= call->request().size();
  server_ = nullptr;
  for (const auto& [id, call] : std::exchange(calls_, {})) call->Cancel();
}

void ServedFeed::Describe(holdfastpb::ProxyView& out) const {
  out.set_name(hello_.name());
  out.set_zone(hello_.zone());
  out.set_version(hello_.version());
  if (!tls_.empty() && !out.mutable_tls()->ParseFromString(tls_)) out.clear_tls();
  out.set_address(call_->info().credentials->address);
  out.set_lag(server_->host.history().revision() - sender_.position());
}
}  // namespace holdfast::feed
