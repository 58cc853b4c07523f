#include "proxy/service/watch_server.h"

#include "core/api/parse.h"

namespace holdfast::proxy {
namespace {
constexpr int kMaxFailures = 3;

// Ends the stream, so that its client watches again from where it was.
Error Interrupted(std::string why) {
  return {Code::kUnavailable, "holdfast: the proxy cannot serve this watch", std::move(why)};
}

Result<HistoryPage> ReadHistoryPage(const UnaryCall& query, const KeyRange& range,
                                    const HistoryCursor& from, Revision until) {
  if (!query.status().ok()) {
    const Error& error = query.status().error();
    // Only a denial is final. A client whose token has run out logs in again when it reconnects.
    return error.code == Code::kPermissionDenied ? error : Interrupted(error.ToString());
  }
  holdfastpb::FetchResponse page;
  HOLDFAST_TRY(ParseMessage(query.answer(), page));
  HistoryPage backlog{
      {}, {Revision(page.next()), page.after()}, Revision(page.compacted_revision())};
  if (from.revision < backlog.compacted) return backlog;
  const Revision next = backlog.next.revision;
  const bool partial = !backlog.next.after.empty();
  auto changes = DecodeChanges(page.changes(), from.revision - 1, partial ? next : next - 1);
  const auto inside = [&](const auto& change) { return range.Contains(change.record->key()); };
  if (!changes.ok() || (partial ? next != from.revision : next <= from.revision) || next > until ||
      !std::ranges::all_of(*changes, inside)) {
    return Interrupted("the upstream sent history that was not asked for");
  }
  backlog.entries = std::move(*changes);
  return backlog;
}
}  // namespace

class WatchServer::Permit final : public WatchPermit {
 public:
  Permit(WatchServer& owner, const Admission& admission, const Identity& identity)
      : WatchPermit(identity, admission.range),
        owner_(owner),
        caller_(admission.caller),
        subscription_(admission.subscription),
        previous_(admission.previous) {
    owner_.cache_.AddWatch(range, caller_);
  }

  ~Permit() override {
    if (fetch_) fetch_->Cancel();
    owner_.cache_.RemoveWatch(range);
  }

  [[nodiscard]] Result<IdentityPtr> identity() const override {
    return owner_.callers_.Rights(*caller_);
  }
  [[nodiscard]] Status CheckSource() const override {
    if (subscription_->state() == Subscription::State::kLost) {
      return Interrupted("the upstream ended the subscription");
    }
    return {};
  }

  [[nodiscard]] Revision floor() const override { return subscription_->compacted(); }
  [[nodiscard]] Revision complete_from() const override { return subscription_->oldest(); }

  void Fetch(const HistoryCursor& from, Revision until,
             const std::function<void(Result<HistoryPage>)>& done) override {
    holdfastpb::FetchRequest request;
    feed::ToWire(range, *request.mutable_range());
    request.set_from(Raw(from.revision));
    request.set_after(from.after);
    request.set_takes_parts(true);
    request.set_until(Raw(until));
    request.set_previous(previous_);
    fetch_ = std::make_shared<UnaryCall>(
        InfoFor(Method::kFetch, caller_->credentials), request.SerializeAsString(),
        [this, from, until, done] { done(ReadHistoryPage(*fetch_, range, from, until)); });
    owner_.fetches_.push_back(fetch_);
  }

 private:
  WatchServer& owner_;
  CallerPtr caller_;
  SubscriptionPtr subscription_;
  bool previous_;
  std::shared_ptr<UnaryCall> fetch_;
};

class WatchServer::Guard final : public WatchGuard {
 public:
  Guard(WatchServer& owner, std::shared_ptr<const Credentials> credentials)
      : owner_(owner), credentials_(std::move(credentials)) {}

  void Admit(const KeyRange& range, bool previous, std::function<void(Admission)> done) override {
    owner_.Enqueue({alive_, credentials_, range, previous, 0, std::move(done)});
  }
  void Refresh(const std::function<void()>& done) override {
    owner_.Enqueue({alive_, nullptr, {}, false, 0, nullptr, done});
  }

 private:
  WatchServer& owner_;
  std::shared_ptr<const Credentials> credentials_;
  std::shared_ptr<const void> alive_ = std::make_shared<char>();
};

WatchServer::WatchServer(const Env& env, UpstreamConnection& upstream, Callers& callers,
                         ReadIndexBatcher& read_index, Subscriptions& subscriptions,
                         RangeCache& cache, Forwarder& forwarder)
    : env_(env),
      upstream_(upstream),
      callers_(callers),
      read_index_(read_index),
      subscriptions_(subscriptions),
      cache_(cache),
      forwarder_(forwarder),
      hub_(subscriptions.history(),
           {[&upstream] { return upstream.header(); }, env.Waker(), std::make_shared<WatchUsage>(),
            env.meter.get()},
           {.progress_interval = env.options.watch_progress_interval}) {}

void WatchServer::Serve(CallPtr call) {
  if (upstream_.outage()) return call->Finish(upstream_.OutageError(*call));
  auto guard = std::make_unique<Guard>(*this, call->info().credentials);
  hub_.Serve(std::move(call), std::move(guard));
}

void WatchServer::Enqueue(Admission admission) {
  admission.read_index = read_index_.Ask();
  if (!Advance(admission)) admissions_.push_back(std::move(admission));
}

void WatchServer::Turn() {
  // The other streams stay, and go on when the cluster is back: their clients have no other proxy.
  if (!std::exchange(in_outage_, upstream_.outage()) && upstream_.outage()) {
    hub_.EndThoseRequiringLeader();
  }
  if (upstream_.etcd() != nullptr)
    hub_.EndAll(Interrupted("its upstream is now etcd"), /*leaderless=*/false);
  for (auto it = admissions_.begin(); it != admissions_.end();) {
    it = Advance(*it) ? admissions_.erase(it) : std::next(it);
  }
  env_.clock.Reached(hub_.Turn(env_.now()));
  ForwardFetches();
}

// Thousands of watches can want history at once, and must not crowd out their callers' other calls.
void WatchServer::ForwardFetches() {
  constexpr std::size_t kMaxFetches = 32;
  const auto over = [](const CallPtr& fetch) { return fetch->done(); };
  std::erase_if(fetching_, over);
  while (!fetches_.empty() &&
         (over(fetches_.front()) || (upstream_.responsive() && fetching_.size() < kMaxFetches))) {
    CallPtr fetch = std::move(fetches_.front());
    fetches_.pop_front();
    if (fetch->done()) continue;
    fetching_.push_back(fetch);
    forwarder_.Forward(std::move(fetch), /*large=*/true);
  }
}

bool WatchServer::Advance(Admission& admission) {
  if (admission.stream.expired()) return true;
  if (admission.refreshed) {
    if (read_index_.Passed(admission.read_index)) admission.refreshed();
    return read_index_.Passed(admission.read_index);
  }
  WatchGuard::Admission outcome = TryAdmit(admission);
  if (outcome.ok() && *outcome == nullptr) return false;
  admission.admitted(std::move(outcome));
  return true;
}

WatchGuard::Admission WatchServer::TryAdmit(Admission& admission) {
  const auto not_yet = [] { return std::unique_ptr<WatchPermit>(); };
  const auto start_over = [&](const std::string& why) -> WatchGuard::Admission {
    if (++admission.failures > kMaxFailures) return Interrupted(why);
    admission.caller.reset();
    admission.subscription.reset();
    return TryAdmit(admission);
  };
  if (!admission.caller) {
    Result<CallerPtr> found = callers_.Find(admission.credentials);
    HOLDFAST_TRY(found);
    admission.caller = std::move(*found);
  }
  if (!callers_.Identify(*admission.caller)) return not_yet();
  const Result<IdentityPtr> rights = callers_.Rights(*admission.caller);
  if (!rights.ok() && rights.error().code == Code::kUnavailable) {
    return start_over(rights.error().ToString());
  }
  // Until the ReadIndex, a right that has been granted may still be on its way here.
  const bool current = read_index_.Passed(admission.read_index);
  if (!rights.ok()) return current ? WatchGuard::Admission(rights.error()) : not_yet();
  const Identity& identity = **rights;
  KeyRange range = identity.Locate(admission.named);
  if (const Status allowed = CheckRead(identity, range); !allowed.ok()) {
    if (!current) return not_yet();
    ReportDenial(admission);
    return allowed.error();
  }
  if (!admission.subscription || range != admission.range) {
    Result<SubscriptionPtr> made =
        subscriptions_.Subscribe(range, admission.previous, admission.caller);
    HOLDFAST_TRY(made);
    admission.subscription = std::move(*made);
    admission.range = std::move(range);
  }
  if (admission.subscription->state() == Subscription::State::kLost) {
    // The upstream's clock may have seen the token run out first.
    admission.caller->expires = env_.now();
    return start_over("the upstream refused the subscription");
  }
  if (!current || admission.subscription->state() != Subscription::State::kLive) return not_yet();
  return std::unique_ptr<WatchPermit>(std::make_unique<Permit>(*this, admission, identity));
}

// The audit log is the cluster's, so the cluster is given the same read to deny.
void WatchServer::ReportDenial(const Admission& admission) {
  std::string request;
  wire::AppendBytes(request, 1, admission.named.WireKey());
  if (!admission.named.single()) wire::AppendBytes(request, 2, admission.named.WireEnd());
  wire::AppendNumber(request, 9, true);  // count_only
  forwarder_.Forward(env_.NewCall(Method::kRange, admission.credentials, std::move(request)));
}
}  // namespace holdfast::proxy
