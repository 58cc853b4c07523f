#include "proxy/proxy.h"

#include <array>

#include "proxy/etcd_forwarder.h"
#include "proxy/keep_alive.h"
#include "proxy/listener_guard.h"
#include "proxy/reader.h"
#include "proxy/report.h"
#include "proxy/tier.h"
#include "proxy/watches.h"

namespace holdfast {
using namespace proxy;

// Hands calls and the feed's messages to the parts, and gives each its turn.
class Proxy::Parts final : public Service, private Uplink::Listener {
 public:
  Parts(ProxyOptions options, ProxyWorld world) : context_(std::move(options), std::move(world)) {}
  ~Parts() override {
    context_.world.wake = [] {};
  }

  void Serve(CallPtr call) override {
    if (arrivals_.size() >= kMaxArrivals) {
      return call->Finish(errors::kTooManyRequests.Because("too many calls wait in the proxy"));
    }
    arrivals_.emplace_back(guard_.Wrap(std::move(call)));
    context_.world.wake();
  }

  Instant Turn(Instant now) {
    context_.now = now;
    context_.late = now - std::min(now, std::exchange(context_.due, kNever));
    uplink_.Receive();
    context_.Reached(guard_.Turn(now, uplink_.etcd()));
    reader_.Turn();
    const bool called = !arrivals_.empty();
    for (Arrival& arrival : std::exchange(arrivals_, {})) Route(std::move(arrival));
    keep_alives_.Turn();
    reader_.Turn();
    watches_.Turn();
    tier_.Turn();
    mirror_.Turn();
    subscriptions_.Turn();
    forwarder_.Turn();
    etcd_.Turn();
    barriers_.Turn();
    callers_.Turn();
    uplink_.Send(forwarder_.size() > 0 || barriers_.waiting() || watches_.waiting() ||
                 etcd_.waiting() || (called && !uplink_.healthy()) || !arrivals_.empty());
    return context_.due;
  }

 private:
  static constexpr std::size_t kMaxArrivals = 1 << 17;

  void Route(Arrival arrival) {
    const CallPtr& call = arrival.call();
    const Method method = call->info().method;
    if (call->done()) return;
    if (method == Method::kMetrics) return Measure(*call);
    if (method == Method::kHealth) return Forward(AnswerHealth(call, uplink_));
    if (!uplink_.upstream()) {
      // Until the first has answered, it is not known whether the upstream is etcd.
      if (uplink_.outage() || method == Method::kSurvey) {
        return call->Finish(uplink_.OutageError(*call));
      }
      return arrivals_.push_back(std::move(arrival));
    }
    if (!guard_.Admit(*call, uplink_.upstream()->etcd)) {
      if (uplink_.outage()) call->Finish(uplink_.OutageError(*call));
      if (!call->done()) arrivals_.push_back(std::move(arrival));
      return;
    }
    if (method == Method::kMemberList && !context_.options.advertise_urls.empty()) {
      return AnswerMemberList(*call, context_, uplink_);
    }
    if (method == Method::kDescribe) {
      return Forward(AnswerDescribe(call, context_, uplink_, tier_.server()));
    }
    if (uplink_.upstream()->etcd) return etcd_.Forward(std::move(arrival));
    switch (method) {
      case Method::kRange:
        return reader_.Serve(call);
      case Method::kWatch:
        watches_.Serve(call);
        break;
      case Method::kLeaseGrant:
      case Method::kLeaseKeepAlive:
        keep_alives_.Serve(call);
        break;
      case Method::kSurvey:
      case Method::kFeed:
      case Method::kRelay:
        tier_.Accept(call);
        break;
      default:
        return forwarder_.Forward(call);
    }
    arrival.Replay();
  }

  void Forward(CallPtr call) {
    if (!call) return;
    if (uplink_.upstream()->etcd) return etcd_.Forward(Arrival(std::move(call)));
    forwarder_.Forward(std::move(call));
  }

  void OnOpening(feed::Link& link) override {
    callers_.OnOpening(link);
    subscriptions_.OnOpening(link);
  }

  Status OnChanges(const holdfastpb::FeedDown& down) override {
    guard_.OnFeedState(uplink_.state().auth_enabled());
    RecentHistory& history = subscriptions_.history();
    const Revision through(down.revision());
    auto changes = DecodeChanges(down.changes(), history.revision(), through);
    HOLDFAST_TRY(changes);
    for (const Backlog::Entry& change : *changes) mirror_.Apply(change.record);
    const bool gap = subscriptions_.in_gap();
    history.Append(std::move(*changes), through);
    // Watches must not take the silence of a subscription that has a gap for a lack of changes.
    if (gap) watches_.hub().HistoryReplaced();
    return {};
  }

  void OnNotices(const holdfastpb::FeedDown& down, bool first) override {
    const bool rights = callers_.OnNotices(down, first);
    const bool lost = subscriptions_.OnNotices(down, first);
    if (first && subscriptions_.in_gap()) tier_.server().HistoryReplaced();
    if (first || lost) mirror_.Review();
    if (rights || lost) {
      watches_.hub().AccessChanged();
      tier_.server().AccessChanged();
    }
    if (down.subscribed_size() > 0) tier_.server().HoldsChanged();
    if (subscriptions_.history().over_budget()) {
      watches_.hub().Dispatch();
      tier_.server().Dispatch();
      subscriptions_.history().Trim();
    }
    barriers_.OnAnswer(down.barrier(), down.failed_barrier());
    for (const holdfastpb::FeedReply& reply : down.replies()) forwarder_.OnReply(reply);
  }

  void OnLost() override {
    // A gap in the next feed must begin where the watches are.
    watches_.hub().Dispatch();
    barriers_.OnLost();
    forwarder_.OnLost();
  }

  void OnReset() override {
    watches_.hub().InvalidateStreams();
    tier_.server().EndAll(Error(Code::kDataLoss, "holdfast: the cluster was replaced or restored"));
    forwarder_.OnReset();
    subscriptions_.OnReset();
    callers_.OnReset();
    mirror_.Review();
    watches_.hub().HistoryReplaced();
  }

  [[nodiscard]] bool anchored() const override { return forwarder_.anchored(); }

  void Measure(Call& call) {
    const Uplink::Totals totals = uplink_.totals();
    const WatchHub::Counts watches = watches_.hub().counts();
    const auto staleness = static_cast<std::uint64_t>(uplink_.staleness() / 1s);
    const std::array<Figure, 19> figures{{
        {"ready", "1 while the upstream answers and has a leader.", uplink_.healthy()},
        {"staleness_seconds", "How old the mirror may be.", uplink_.upstream() ? staleness : 0},
        {"upstreams_total", "Times that an upstream was chosen.", totals.connections},
        {"feed_sent_bytes_total", "Bytes of messages sent up the feed.", totals.bytes_sent},
        {"feed_received_bytes_total", "Bytes of messages from the feed.", totals.bytes_received},
        {"barriers_total", "Read barriers sent.", barriers_.sent()},
        {"cache_hits_total", "Reads answered from the mirror.", reader_.hits()},
        {"cache_misses_total", "Reads that were forwarded.", reader_.misses()},
        {"cache_evictions_total", "Ranges dropped for want of room.", mirror_.evictions()},
        {"cache_bytes", "The mirror's size.", mirror_.bytes()},
        {"cache_ranges", "Ranges in the mirror.", mirror_.ranges()},
        {"forwarded_total", "Calls forwarded over the feed.", forwarder_.forwarded()},
        {"retries_total", "Calls that were sent again.", forwarder_.retries()},
        {"subscriptions", "Ranges whose changes the feed brings.", subscriptions_.size()},
        {"callers", "Different credentials that were shown lately.", callers_.size()},
        {"watches", "Open watches.", watches.watches},
        {"watches_behind", "Watches that are catching up or not being read.", watches.behind},
        {"watch_events_total", "Events sent to watches.", watches.events_sent},
        {"feeds", "Proxies whose upstream this one is.", tier_.server().size()},
    }};
    AnswerMetrics(call, uplink_, figures);
  }

  Context context_;
  ListenerGuard guard_{context_.options.guard_listener, context_.world.log, context_.Waker()};
  std::vector<Arrival> arrivals_;
  Uplink uplink_{context_, *this};
  Callers callers_{context_, uplink_};
  Barriers barriers_{context_, uplink_};
  Subscriptions subscriptions_{uplink_, callers_};
  Forwarder forwarder_{context_, uplink_, callers_};
  KeepAlives keep_alives_{context_, forwarder_};
  EtcdForwarder etcd_{context_, uplink_};
  Mirror mirror_{context_, uplink_, callers_, subscriptions_, forwarder_};
  Reader reader_{context_, uplink_, callers_, barriers_, mirror_, forwarder_};
  Watches watches_{context_, uplink_, callers_, barriers_, subscriptions_, mirror_, forwarder_};
  Tier tier_{context_, uplink_, callers_, barriers_, subscriptions_, *this};
};

Proxy::Proxy(ProxyOptions options, ProxyWorld world)
    : parts_(std::make_unique<Parts>(std::move(options), std::move(world))) {}

Proxy::~Proxy() = default;

void Proxy::Serve(CallPtr call) { parts_->Serve(std::move(call)); }

Instant Proxy::Turn(Instant now) { return parts_->Turn(now); }
}  // namespace holdfast
