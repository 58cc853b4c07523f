#include "proxy/tier.h"

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
class TierCaller final : public feed::KnownCaller {
 public:
  TierCaller(const Context& context, const Callers& callers, CallerPtr caller)
      : context_(context), callers_(callers), caller_(std::move(caller)) {}

  [[nodiscard]] Result<IdentityPtr> identity() const override { return callers_.Rights(*caller_); }
  [[nodiscard]] std::optional<Duration> lifetime() const override {
    if (caller_->expires == kNever) return std::nullopt;
    return caller_->expires - context_.now;
  }
  [[nodiscard]] const CallerPtr& caller() const { return caller_; }

 private:
  const Context& context_;
  const Callers& callers_;
  CallerPtr caller_;
};

class TierHold final : public feed::Hold {
 public:
  // Null if there was no room for it.
  explicit TierHold(SubscriptionPtr shared) : shared_(std::move(shared)) {}

  [[nodiscard]] State state() const override { return shared_ ? shared_->state() : State::kLost; }
  [[nodiscard]] Revision oldest() const override { return shared_->oldest(); }
  [[nodiscard]] Revision compacted() const override { return shared_->compacted(); }

 private:
  SubscriptionPtr shared_;
};
}  // namespace

Tier::Tier(Context& context, Uplink& uplink, Callers& callers, Barriers& barriers,
           Subscriptions& subscriptions, Service& proxy)
    : context_(context),
      uplink_(uplink),
      callers_(callers),
      barriers_(barriers),
      subscriptions_(subscriptions),
      proxy_(proxy),
      server_(*this) {}

void Tier::Accept(CallPtr call) {
  if (call->info().method != Method::kSurvey) return server_.Serve(std::move(call));
  // Two proxies that have lost their upstreams must not settle for each other.
  if (uplink_.feed() == nullptr) {
    return call->Finish(errors::kNoLeader.Because("this proxy has no upstream"));
  }
  holdfastpb::SurveyResponse out;
  feed::ToWire(uplink_.header(), *out.mutable_header());
  out.set_zone(context_.options.zone);
  out.set_problem(state().problem);
  out.set_feeds(server_.size());
  for (const ClusterId id : uplink_.ancestors()) out.add_ancestors(Raw(id));
  out.add_path(context_.id);
  for (const std::uint64_t id : uplink_.upstream()->path) out.add_path(id);
  call->Reply(out.SerializeAsString());
}

const feed::HostState& Tier::state() {
  state_.cluster = uplink_.header().cluster;
  state_.ancestors = uplink_.ancestors();
  state_.member = uplink_.header().member;
  state_.term = uplink_.header().term;
  state_.max_request_bytes = uplink_.state().max_request_bytes();
  state_.auth_enabled = callers_.everybody() == nullptr;
  state_.problem = uplink_.healthy() ? "" : "it is a proxy that is out of touch with the cluster";
  return state_;
}

void Tier::Identify(std::shared_ptr<const Credentials> credentials,
                    std::function<void(Identified)> done) {
  Result<CallerPtr> caller = callers_.Find(credentials);
  if (!caller.ok()) return done(caller.error());
  strangers_.push_back({std::move(*caller), std::move(done)});
  Wake();
}

std::unique_ptr<feed::Hold> Tier::Keep(const KeyRange& range, bool previous,
                                       const feed::KnownCaller* caller) {
  Wake();
  const Result<CallerPtr> sponsor = caller != nullptr
                                        ? static_cast<const TierCaller*>(caller)->caller()
                                        : callers_.Find(context_.anonymous);
  if (!sponsor.ok()) return std::make_unique<TierHold>(nullptr);
  Result<SubscriptionPtr> shared = subscriptions_.Subscribe(range, previous, *sponsor);
  return std::make_unique<TierHold>(shared.ok() ? std::move(*shared) : nullptr);
}

void Tier::Barrier(std::function<void(const Status&)> done) {
  waiters_.push_back({barriers_.Ask(), std::move(done)});
  Wake();
}

void Tier::Turn() {
  for (auto it = strangers_.begin(); it != strangers_.end();) {
    if (callers_.Settle(*it->caller)) {
      it->done(Host::Identified(std::make_unique<TierCaller>(context_, callers_, it->caller)));
    } else if (uplink_.outage() && !uplink_.responsive()) {
      it->done(errors::kNoLeader);
    } else {
      ++it;
      continue;
    }
    it = strangers_.erase(it);
  }
  for (; !waiters_.empty(); waiters_.pop_front()) {
    const bool passed = barriers_.Passed(waiters_.front().barrier);
    if (!passed && !uplink_.outage()) break;
    waiters_.front().done(passed ? Status() : Status(errors::kNoLeader));
  }
  context_.Reached(server_.Turn(context_.now));
}
}  // namespace holdfast::proxy
