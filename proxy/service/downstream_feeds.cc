#include "proxy/service/downstream_feeds.h"

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
class DownstreamCaller final : public feed::KnownCaller {
 public:
  DownstreamCaller(const Env& env, const Callers& callers, CallerPtr caller)
      : env_(env), callers_(callers), caller_(std::move(caller)) {}

  [[nodiscard]] Result<IdentityPtr> identity() const override { return callers_.Rights(*caller_); }
  [[nodiscard]] std::optional<Duration> lifetime() const override {
    if (caller_->expires == kNever) return std::nullopt;
    return caller_->expires - env_.now();
  }
  [[nodiscard]] const CallerPtr& caller() const { return caller_; }

 private:
  const Env& env_;
  const Callers& callers_;
  CallerPtr caller_;
};
}  // namespace

DownstreamFeeds::DownstreamFeeds(const Env& env, UpstreamConnection& upstream, Callers& callers,
                                 ReadIndexBatcher& read_index, Subscriptions& subscriptions,
                                 Service& proxy)
    : env_(env),
      upstream_(upstream),
      callers_(callers),
      read_index_(read_index),
      subscriptions_(subscriptions),
      server_(*this, proxy) {}

void DownstreamFeeds::Accept(CallPtr call) {
  if (call->info().method != Method::kSurvey) return server_.Serve(std::move(call));
  // Two proxies that have lost their upstreams must not settle for each other.
  if (upstream_.feed() == nullptr) {
    return call->Finish(errors::kNoLeader.Because("this proxy has no upstream"));
  }
  holdfastpb::SurveyResponse out;
  server_.Survey(out);
  out.set_zone(env_.options.zone);
  out.add_path(env_.id);
  for (const std::uint64_t id : upstream_.server()->path) out.add_path(id);
  call->Reply(out.SerializeAsString());
}

const holdfastpb::FeedState& DownstreamFeeds::state() {
  state_.set_cluster_id(Raw(upstream_.header().cluster));
  state_.set_member_id(Raw(upstream_.header().member));
  state_.set_term(Raw(upstream_.header().term));
  state_.set_max_request_bytes(upstream_.state().max_request_bytes());
  state_.set_auth_enabled(callers_.everybody() == nullptr);
  state_.set_problem(upstream_.healthy() ? ""
                                         : "it is a proxy that is out of touch with the cluster");
  state_.clear_ancestors();
  for (const ClusterId id : upstream_.ancestors()) state_.add_ancestors(Raw(id));
  return state_;
}

void DownstreamFeeds::Identify(std::shared_ptr<const Credentials> credentials,
                               std::function<void(Identified)> done) {
  Result<CallerPtr> caller = callers_.Find(credentials);
  if (!caller.ok()) return done(caller.error());
  unidentified_.push_back({std::move(*caller), std::move(done)});
  Wake();
}

std::shared_ptr<const feed::RangeSubscription> DownstreamFeeds::Subscribe(
    const KeyRange& range, bool previous, const feed::KnownCaller* caller) {
  Wake();
  const Result<CallerPtr> requester = caller != nullptr
                                          ? static_cast<const DownstreamCaller*>(caller)->caller()
                                          : callers_.Find(env_.anonymous);
  if (!requester.ok()) return nullptr;
  Result<SubscriptionPtr> shared = subscriptions_.Subscribe(range, previous, *requester);
  return shared.ok() ? std::move(*shared) : nullptr;
}

void DownstreamFeeds::ReadIndex(std::function<void(const Status&)> done) {
  waiters_.push_back({read_index_.Ask(), std::move(done)});
  Wake();
}

void DownstreamFeeds::Turn() {
  for (auto it = unidentified_.begin(); it != unidentified_.end();) {
    if (callers_.Identify(*it->caller)) {
      it->done(Host::Identified(std::make_unique<DownstreamCaller>(env_, callers_, it->caller)));
    } else if (upstream_.outage() && !upstream_.responsive()) {
      it->done(errors::kNoLeader);
    } else {
      ++it;
      continue;
    }
    it = unidentified_.erase(it);
  }
  for (; !waiters_.empty(); waiters_.pop_front()) {
    const bool passed = read_index_.Passed(waiters_.front().read_index);
    if (!passed && !upstream_.outage()) break;
    waiters_.front().done(passed ? Status() : Status(errors::kNoLeader));
  }
  env_.clock.Reached(server_.Turn(env_.now()));
}
}  // namespace holdfast::proxy
