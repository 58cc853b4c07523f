#include "proxy/service/proxy.h"

#include "core/api/node.pb.h"
#include "core/api/reports/samples.h"
#include "core/api/reports/tls_view.h"
#include "core/usage/proxy_reports.h"
#include "proxy/cache/cached_reader.h"
#include "proxy/forward/etcd_forwarder.h"
#include "proxy/forward/keep_alives.h"
#include "proxy/service/downstream_feeds.h"
#include "proxy/service/listener_guard.h"
#include "proxy/service/status_calls.h"
#include "proxy/service/watch_server.h"

namespace holdfast {
namespace proxy {
namespace {
// Hands calls and the feed's messages to the parts, and gives each its turn.
class ProxyService final : public Proxy, private UpstreamConnection::Listener {
 public:
  ProxyService(ProxyOptions options, ProxyEnv env)
      : random_(env.seed), env_{std::move(env), std::move(options), clock_, random_} {}
  ~ProxyService() override {
    env_.wake = [] {};
  }

  void Serve(CallPtr call) override {
    if (unrouted_.size() >= kMaxUnrouted) {
      return call->Finish(errors::kTooManyRequests.Because("too many calls wait in the proxy"));
    }
    unrouted_.emplace_back(guard_.Wrap(std::move(call)));
    env_.wake();
  }

  Instant Turn(Instant now) override {
    clock_.BeginTurn(now);
    env_.meter->BeginTurn(now);
    // The upstream's messages come first, so that new calls are served from the newest state.
    upstream_.Receive();
    guard_.Turn(upstream_.etcd());
    reader_.Turn();
    const bool called = !unrouted_.empty();
    for (BufferedCall& buffered : std::exchange(unrouted_, {})) Route(std::move(buffered));
    keep_alives_.Turn();
    // Each part comes before those that it gives work to, so that the work leaves in this turn.
    reader_.Turn();
    reader_.StepLargeReads();
    watches_.Turn();
    downstream_.Turn();
    cache_.Turn();
    subscriptions_.Turn();
    forwarder_.Turn();
    etcd_.Turn();
    read_index_.Turn();
    ReportUsage();
    callers_.Turn();
    upstream_.Send(forwarder_.size() > 0 || read_index_.waiting() || watches_.waiting() ||
                   etcd_.waiting() || (called && !upstream_.healthy()) || !unrouted_.empty());
    return clock_.due();
  }

 private:
  static constexpr std::size_t kMaxUnrouted = 1 << 17;

  void Route(BufferedCall buffered) {
    const CallPtr& call = buffered.call();
    const Method method = call->info().method;
    if (call->done()) return;
    if (method == Method::kMetrics) return Measure(*call);
    if (method == Method::kHealth) return Forward(AnswerHealth(call, upstream_));
    if (!upstream_.server()) {
      // Until the first has answered, it is not known whether the upstream is etcd.
      if (upstream_.outage() || method == Method::kSurvey) {
        return call->Finish(upstream_.OutageError(*call));
      }
      return unrouted_.push_back(std::move(buffered));
    }
    if (!guard_.Admit(*call, upstream_.server()->etcd)) {
      if (upstream_.outage()) call->Finish(upstream_.OutageError(*call));
      if (!call->done()) unrouted_.push_back(std::move(buffered));
      return;
    }
    if (method == Method::kMemberList && !env_.options.advertise_urls.empty()) {
      return AnswerMemberList(*call, env_, upstream_);
    }
    if (method == Method::kDescribe) {
      return Forward(AnswerDescribe(call, env_, upstream_, downstream_.server()));
    }
    if (upstream_.server()->etcd) return etcd_.Forward(std::move(buffered));
    switch (method) {
      case Method::kRange:
        env_.meter->Begin(*call);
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
        downstream_.Accept(call);
        break;
      default:
        env_.meter->Begin(*call);
        return forwarder_.Forward(call);
    }
    buffered.Replay();
  }

  void Forward(CallPtr call) {
    if (!call) return;
    if (upstream_.server()->etcd) return etcd_.Forward(BufferedCall(std::move(call)));
    forwarder_.Forward(std::move(call));
  }

  // It asks for no turn, as the feed's pings bring one every second.
  void ReportUsage() {
    env_.meter->EndTurn();
    feed::FeedClient* const client = upstream_.feed();
    if (client == nullptr) return;
    if (auto report =
            usage_reports_.Next(*env_.meter->ledger(), env_.now(), upstream_.generation()))
      client->Out(report->size()).set_usage(*report);
  }

  void OnOpening(feed::FeedClient& client) override {
    callers_.OnOpening(client);
    subscriptions_.OnOpening(client);
  }

  Status OnChanges(const holdfastpb::FeedDown& down) override {
    guard_.OnFeedState(upstream_.state().auth_enabled());
    RecentHistory& history = subscriptions_.history();
    const Revision through(down.revision());
    auto changes = DecodeChanges(down.changes(), history.revision(), through);
    HOLDFAST_TRY(changes);
    for (const HistoryPage::Entry& change : *changes) cache_.Apply(change.record);
    const bool gap = subscriptions_.in_gap();
    history.Append(std::move(*changes), through);
    // Watches must not take the silence of a subscription that has a gap for a lack of changes.
    if (gap) watches_.hub().HistoryReplaced();
    return {};
  }

  void OnNotices(const holdfastpb::FeedDown& down, bool first) override {
    const bool rights = callers_.OnNotices(down, first);
    const bool skips = std::ranges::any_of(
        down.subscribed(), [](const auto& notice) { return notice.resumes_at() != 0; });
    if (skips) watches_.hub().Dispatch();  // The gap must begin where the watches are.
    const bool lost = subscriptions_.OnNotices(down, first);
    if ((first || skips) && subscriptions_.in_gap()) downstream_.server().HistoryReplaced();
    if (first || skips || lost) cache_.Review();
    if (rights || lost) {
      watches_.hub().AccessChanged();
      downstream_.server().AccessChanged();
    }
    if (down.subscribed_size() > 0) downstream_.server().SubscriptionsChanged();
    if (subscriptions_.history().over_budget()) {
      watches_.hub().Dispatch();
      downstream_.server().Dispatch();
      subscriptions_.history().Trim();
    }
    read_index_.OnAnswer(down.barrier(), down.failed_barrier());
    for (const holdfastpb::FeedReply& reply : down.replies()) forwarder_.OnReply(reply);
  }

  void OnLost() override {
    // A gap in the next feed must begin where the watches are.
    watches_.hub().Dispatch();
    read_index_.OnLost();
    forwarder_.OnLost();
  }

  void OnReset() override {
    watches_.hub().InvalidateStreams();
    downstream_.server().EndAll(
        Error(Code::kDataLoss, "holdfast: the cluster was replaced or restored"));
    forwarder_.OnReset();
    read_index_.OnReset();
    subscriptions_.OnReset();
    callers_.OnReset();
    cache_.Review();
    watches_.hub().HistoryReplaced();
  }

  [[nodiscard]] bool has_unmovable_call() const override { return forwarder_.has_unmovable_call(); }

  void Measure(Call& call) {
    const feed::Traffic& traffic = upstream_.traffic();
    const WatchHub::Counts watches = watches_.hub().counts();
    const auto staleness = static_cast<std::uint64_t>(upstream_.staleness() / 1s);
    holdfastpb::MetricsResponse out;
    feed::ToWire(upstream_.header(), *out.mutable_header());
    Samples samples(out);
    const auto add = [&](const std::string& name, std::string_view help, std::uint64_t value) {
      name.ends_with("_total") ? samples.Counter("holdfast_proxy_" + name, help, value)
                               : samples.Gauge("holdfast_proxy_" + name, help, value);
      // etcd's own proxy has these two.
      if (name == "cache_hits_total" || name == "cache_misses_total")
        samples.Counter("etcd_grpc_proxy_" + name, help, value);
    };
    add("ready", "1 while the upstream answers and has a leader.", upstream_.healthy());
    add("staleness_seconds", "How old the mirror may be.", upstream_.server() ? staleness : 0);
    add("upstreams_total", "Times that an upstream was chosen.", upstream_.generation());
    add("feed_sent_bytes_total", "Bytes of messages sent up the feed.", traffic.sent);
    add("feed_received_bytes_total", "Bytes of messages from the feed.", traffic.received);
    add("barriers_total", "Read barriers sent.", read_index_.sent());
    add("cache_hits_total", "Reads answered from the mirror.", reader_.hits());
    add("cache_misses_total", "Reads that were forwarded.", reader_.misses());
    add("cache_evictions_total", "Ranges dropped for want of room.", cache_.evictions());
    add("cache_bytes", "The mirror's size.", cache_.bytes());
    add("cache_ranges", "Ranges in the mirror.", cache_.ranges());
    add("forwarded_total", "Calls forwarded over the feed.", forwarder_.forwarded());
    add("retries_total", "Calls that were sent again.", forwarder_.retries());
    add("subscriptions", "Ranges whose changes the feed brings.", subscriptions_.size());
    add("callers", "Different credentials that were shown lately.", callers_.size());
    add("watches", "Open watches.", watches.watches);
    add("watches_behind", "Watches that are catching up or not being read.", watches.behind);
    add("watch_events_total", "Events sent to watches.", watches.events_sent);
    add("feeds", "Proxies whose upstream this one is.", downstream_.server().size());
    samples.Counter("holdfast_slow_requests_total", "Calls that were slow, logged or not.",
                    env_.meter->ledger()->slow_calls());
    MeasureTls(env_.tls, samples);
    call.Reply(out.SerializeAsString());
  }

  Random random_;
  TurnClock clock_;
  Env env_;
  ListenerGuard guard_{env_};
  std::vector<BufferedCall> unrouted_;
  UsageReportWriter usage_reports_;
  UpstreamConnection upstream_{env_, *this};
  Callers callers_{env_, upstream_};
  ReadIndexBatcher read_index_{env_, upstream_};
  Subscriptions subscriptions_{upstream_, callers_};
  Forwarder forwarder_{env_, upstream_, callers_};
  KeepAlives keep_alives_{env_, forwarder_};
  EtcdForwarder etcd_{env_, upstream_};
  RangeCache cache_{env_, upstream_, callers_, subscriptions_, forwarder_};
  CachedReader reader_{env_, upstream_, callers_, read_index_, cache_, forwarder_};
  WatchServer watches_{env_, upstream_, callers_, read_index_, subscriptions_, cache_, forwarder_};
  DownstreamFeeds downstream_{env_, upstream_, callers_, read_index_, subscriptions_, *this};
};
}  // namespace
}  // namespace proxy

std::unique_ptr<Proxy> MakeProxy(ProxyOptions options, ProxyEnv env) {
  return std::make_unique<proxy::ProxyService>(std::move(options), std::move(env));
}
}  // namespace holdfast
