#include "proxy/watches.h"

#include "core/api/errors.h"
#include "core/api/parse.h"

namespace holdfast::proxy {
namespace {
constexpr int kMaxSetbacks = 3;

// Ends the stream, so that its client watches again from where it was.
Error Interrupted(std::string why) {
  return {Code::kUnavailable, "holdfast: the proxy cannot serve this watch", std::move(why)};
}

Result<Backlog> ReadBacklog(const feed::Query& query, const KeyRange& range, Revision from,
                            Revision until) {
  if (!query.status().ok()) {
    const Error& error = query.status().error();
    // Only a denial is final. A client whose token has run out logs in again when it reconnects.
    return error.code == Code::kPermissionDenied ? error : Interrupted(error.ToString());
  }
  holdfastpb::FetchResponse page;
  HOLDFAST_TRY(ParseMessage(query.answer(), page));
  Backlog backlog{{}, Revision(page.next()), Revision(page.compacted_revision())};
  if (from < backlog.compacted) return backlog;
  auto changes = DecodeChanges(page.changes(), from - 1, backlog.next - 1);
  const auto inside = [&](const auto& change) { return range.Contains(change.record->key()); };
  if (!changes.ok() || backlog.next <= from || backlog.next > until ||
      !std::ranges::all_of(*changes, inside)) {
    return Interrupted("the upstream sent history that was not asked for");
  }
  backlog.entries = std::move(*changes);
  return backlog;
}
}  // namespace

class Watches::Permit final : public WatchPermit {
 public:
  Permit(Watches& owner, const Admission& admission, const Identity& identity)
      : owner_(owner),
        caller_(admission.caller),
        subscription_(admission.subscription),
        user_(identity.user),
        previous_(admission.previous) {
    range = admission.range;
    hidden = identity.jail().size();
    ++owner_.open_by_user_[user_];
    owner_.mirror_.AddWatch(range, caller_);
  }

  ~Permit() override {
    if (fetch_) fetch_->Cancel();
    owner_.mirror_.RemoveWatch(range);
    if (--owner_.open_by_user_[user_] == 0) owner_.open_by_user_.erase(user_);
  }

  [[nodiscard]] Status Check() const override {
    const Result<IdentityPtr> rights = owner_.callers_.Rights(*caller_);
    HOLDFAST_TRY(rights);
    HOLDFAST_TRY(feed::CheckRead(**rights, range));
    if ((*rights)->jail().size() != hidden) {
      return errors::kPermissionDenied.Because("the caller's jail has changed");
    }
    if (subscription_->state() == Subscription::State::kLost) {
      return Interrupted("the upstream ended the subscription");
    }
    return {};
  }

  [[nodiscard]] Revision floor() const override { return subscription_->compacted(); }
  [[nodiscard]] Revision complete_from() const override { return subscription_->oldest(); }

  void Fetch(Revision from, Revision until,
             const std::function<void(Result<Backlog>)>& done) override {
    holdfastpb::FetchRequest request;
    feed::ToWire(range, *request.mutable_range());
    request.set_from(Raw(from));
    request.set_until(Raw(until));
    request.set_previous(previous_);
    fetch_ = std::make_shared<feed::Query>(
        feed::InfoFor(Method::kFetch, caller_->credentials), request.SerializeAsString(),
        [this, from, until, done] { done(ReadBacklog(*fetch_, range, from, until)); });
    owner_.fetches_.push_back(fetch_);
  }

 private:
  Watches& owner_;
  CallerPtr caller_;
  SubscriptionPtr subscription_;
  std::string user_;
  bool previous_;
  std::shared_ptr<feed::Query> fetch_;
};

class Watches::Guard final : public WatchGuard {
 public:
  Guard(Watches& owner, std::shared_ptr<const Credentials> credentials)
      : owner_(owner), credentials_(std::move(credentials)) {}

  void Admit(const KeyRange& range, bool previous, std::function<void(Admission)> done) override {
    owner_.Enqueue({alive_, credentials_, range, previous, 0, std::move(done)});
  }
  void Refresh(const std::function<void()>& done) override {
    owner_.Enqueue({alive_, nullptr, {}, false, 0, nullptr, done});
  }

 private:
  Watches& owner_;
  std::shared_ptr<const Credentials> credentials_;
  std::shared_ptr<const void> alive_ = std::make_shared<char>();
};

Watches::Watches(Context& context, Uplink& uplink, Callers& callers, Barriers& barriers,
                 Subscriptions& subscriptions, Mirror& mirror, Forwarder& forwarder)
    : context_(context),
      uplink_(uplink),
      callers_(callers),
      barriers_(barriers),
      subscriptions_(subscriptions),
      mirror_(mirror),
      forwarder_(forwarder),
      hub_(subscriptions.history(), {[&uplink] { return uplink.header(); }, context.Waker()},
           {.progress_interval = context.options.watch_progress_interval}) {}

void Watches::Serve(CallPtr call) {
  if (uplink_.outage()) return call->Finish(uplink_.OutageError(*call));
  auto guard = std::make_unique<Guard>(*this, call->info().credentials);
  hub_.Serve(std::move(call), std::move(guard));
}

void Watches::Enqueue(Admission admission) {
  admission.barrier = barriers_.Ask();
  if (!Advance(admission)) admissions_.push_back(std::move(admission));
}

void Watches::Turn() {
  // The other streams stay, and go on when the cluster is back: their clients have no other proxy.
  if (!std::exchange(in_outage_, uplink_.outage()) && uplink_.outage()) {
    hub_.EndThoseRequiringLeader();
  }
  if (uplink_.etcd() != nullptr)
    hub_.EndAll(Interrupted("its upstream is now etcd"), /*leaderless=*/false);
  for (auto it = admissions_.begin(); it != admissions_.end();) {
    it = Advance(*it) ? admissions_.erase(it) : std::next(it);
  }
  context_.Reached(hub_.Turn(context_.now));
  ForwardFetches();
}

// Thousands of watches can want history at once, and must not crowd out their callers' other calls.
void Watches::ForwardFetches() {
  constexpr std::size_t kMaxFetches = 32;
  const auto over = [](const CallPtr& fetch) { return fetch->done(); };
  std::erase_if(fetching_, over);
  while (!fetches_.empty() &&
         (over(fetches_.front()) || (uplink_.responsive() && fetching_.size() < kMaxFetches))) {
    CallPtr fetch = std::move(fetches_.front());
    fetches_.pop_front();
    if (fetch->done()) continue;
    fetching_.push_back(fetch);
    forwarder_.Forward(std::move(fetch), /*large=*/true);
  }
}

bool Watches::Advance(Admission& admission) {
  if (admission.stream.expired()) return true;
  if (admission.refreshed) {
    if (barriers_.Passed(admission.barrier)) admission.refreshed();
    return barriers_.Passed(admission.barrier);
  }
  WatchGuard::Admission outcome = TryAdmit(admission);
  if (outcome.ok() && *outcome == nullptr) return false;
  admission.admitted(std::move(outcome));
  return true;
}

WatchGuard::Admission Watches::TryAdmit(Admission& admission) {
  const auto not_yet = [] { return std::unique_ptr<WatchPermit>(); };
  const auto start_over = [&](const std::string& why) -> WatchGuard::Admission {
    if (++admission.setbacks > kMaxSetbacks) return Interrupted(why);
    admission.caller.reset();
    admission.subscription.reset();
    return TryAdmit(admission);
  };
  if (!admission.caller) {
    Result<CallerPtr> found = callers_.Find(admission.credentials);
    HOLDFAST_TRY(found);
    admission.caller = std::move(*found);
  }
  if (!callers_.Settle(*admission.caller)) return not_yet();
  const Result<IdentityPtr> rights = callers_.Rights(*admission.caller);
  if (!rights.ok() && rights.error().code == Code::kUnavailable) {
    return start_over(rights.error().ToString());
  }
  // Until the barrier, a right that has been granted may still be on its way here.
  const bool current = barriers_.Passed(admission.barrier);
  if (!rights.ok()) return current ? WatchGuard::Admission(rights.error()) : not_yet();
  const Identity& identity = **rights;
  KeyRange range = identity.Locate(admission.named);
  if (!feed::MayRead(&identity, range)) {
    if (!current) return not_yet();
    ReportDenial(admission);
    return feed::CheckRead(identity, range).error();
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
    admission.caller->expires = context_.now;
    return start_over("the upstream refused the subscription");
  }
  if (!current || admission.subscription->state() != Subscription::State::kLive) return not_yet();
  const auto open = open_by_user_.find(identity.user);
  HOLDFAST_TRY(identity.CheckWatchQuota(open == open_by_user_.end() ? 0 : open->second));
  return std::unique_ptr<WatchPermit>(std::make_unique<Permit>(*this, admission, identity));
}

// The audit log is the cluster's, so the cluster is given the same read to deny.
void Watches::ReportDenial(const Admission& admission) {
  std::string request;
  wire::AppendBytes(request, 1, admission.named.WireKey());
  if (!admission.named.single()) wire::AppendBytes(request, 2, admission.named.WireEnd());
  wire::AppendNumber(request, 9, true);  // count_only
  forwarder_.Forward(std::make_shared<feed::Query>(
      feed::InfoFor(Method::kRange, admission.credentials), std::move(request), [] {}));
}
}  // namespace holdfast::proxy
