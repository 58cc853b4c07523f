#include "proxy/upstream/upstream_connection.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/base/version.h"

namespace holdfast::proxy {
namespace {
// How long an answer may be overdue, beside some round trips, before another upstream is sought.
constexpr Duration kAnswerTimeout = 250ms;
constexpr Duration kIdleAnswerTimeout = 2s;  // With nobody waiting, and for the opening of a feed.
constexpr Duration kMaxAnswerTimeout = 16s;
constexpr Duration kTimeoutResetPeriod = 5s;
// The proxy may be the one that stalled, with the answer lying unread in its socket.
constexpr Duration kRecheckDelay = 20ms;
// No election or failover should take this long, beside some round trips.
constexpr Duration kOutage = 2s;
constexpr Duration kFresh = 1500ms;  // A little over the time between pings.
constexpr Duration kPingPeriod = 10ms;
constexpr Duration kBulkIdleLimit = 30s;
constexpr Duration kTlsCheckPeriod = 500ms;  // At the next turn, which a ping brings at the latest.

// Each is jittered. Proxies that nobody waits for give way to the others.
constexpr Duration kIdleSearchDelay = 500ms;
constexpr Duration kElectionDelay = 200ms;
constexpr Duration kShortConnection = 1s;
constexpr Duration kFirstRebalance = 10s;
constexpr Duration kOutOfZoneRebalance = 30s;  // At the longest, while outside its zone.
constexpr Duration kSlowestRebalance = 8min;
constexpr Duration kRebalanceLimit = 3s;
// Each rebalance costs every member a handshake, so the more proxies there are, the rarer it is.
constexpr Duration kRebalancePerFeed = 200ms;
// While a proxy is away, each change that it follows crosses zones once more, so it looks sooner.
constexpr Duration kFirstReturn = 2s;
constexpr Duration kReturnPerFeed = 10ms;

Duration PerFeed(Duration each, const UpstreamStatus& server) {
  return each * static_cast<std::int64_t>(std::min<std::uint64_t>(server.feeds, 10000));
}
}  // namespace

UpstreamConnection::UpstreamConnection(const Env& env, Listener& listener)
    : env_(env), listener_(listener), selector_(env) {}

void UpstreamConnection::Receive() {
  // Time for which the proxy itself stood still says nothing about the cluster.
  if (unhealthy_since_ != kNever) unhealthy_since_ += env_.clock.lateness();
  Status status;
  if (etcd_health_) {
    status = etcd_health_->Turn(*server_, selector_);
    Show(server_->revision);
  }
  while (feed_ && status.ok()) {
    const bool first = !feed_->open();
    if (!feed_->Next(env_.now(), down_)) {
      if (feed_->ended()) status = *feed_->ended();
      break;
    }
    status = OnMessage(down_, first);
  }
  if (!status.ok()) Drop(status.error());
  if (awaiting_since() > timed_out_at_) unresponsive_ = false;
  CheckHealth();
}

Instant UpstreamConnection::awaiting_since() const {
  if (feed_) return feed_->awaiting_since();
  return etcd_health_ ? etcd_health_->awaiting_since() : kNever;
}

Status UpstreamConnection::OnMessage(const holdfastpb::FeedDown& down, bool first) {
  if (Revision(down.revision()) < header_.revision || (first && !down.has_state())) {
    return Error(Code::kInternal, "holdfast: the upstream broke the feed's protocol");
  }
  if ((first || !down.trust().empty()) && down.trust() != (trust_ ? *trust_ : std::string())) {
    trust_ = std::make_shared<const std::string>(down.trust());
    if (env_.on_trust) env_.on_trust(*trust_);
  }
  if (down.has_state()) {
    const holdfastpb::FeedState& state = down.state();
    if (!std::ranges::equal(state.member_urls(), state_.member_urls())) {
      if (!state.member_urls().empty()) {
        selector_.Learn({state.member_urls().begin(), state.member_urls().end()});
      }
      rebalances_ = 0;
      rebalance_at_ = std::min(rebalance_at_, NextRebalance());
    }
    const bool member_returned =
        !first && std::ranges::any_of(state.sound_members(), [&](std::uint64_t id) {
          return std::ranges::count(state_.sound_members(), id) == 0;
        });
    // However near it may be, as the proxy may never have met it.
    if (member_returned && Away(Duration())) {
      rebalances_ = 0;
      rebalance_at_ = std::min(rebalance_at_, NextReturn());
    }
    for (const std::uint64_t id : state.ancestors()) selector_.binding().AddAncestor(ClusterId{id});
    if (env_.remember) {
      env_.remember({ClusterId{state.cluster_id()},
                     {state.member_urls().begin(), state.member_urls().end()}});
    }
    state_ = state;
    header_.cluster = ClusterId{state.cluster_id()};
    header_.member = MemberId{state.member_id()};
    header_.term = std::max(header_.term, Term(state.term()));
    server_->problem = state.problem();
    const Instant in_touch = env_.now() - Duration(state.out_of_touch_us());
    // The copy is never newer than its source, and never older than it once was.
    if (!state.problem().empty()) fresh_at_ = std::max(fresh_at_, in_touch);
  }
  if (server_->problem.empty()) fresh_at_ = env_.now();
  applied_ = std::max(applied_, LogIndex(down.applied_index()));
  HOLDFAST_TRY(listener_.OnChanges(down));
  header_.revision = Revision(down.revision());
  listener_.OnNotices(down, first);
  return {};
}

void UpstreamConnection::Drop(const Error& why) {
  if (!service_) return;
  last_loss_ = fmt::format("{}: {}", server_->url.ToString(), why.ToString());
  env_.log.Info("left " + last_loss_);
  listener_.OnLost();
  feed_.reset();
  etcd_health_.reset();
  bulk_.reset();
  service_.reset();
  unresponsive_ = false;
  overdue_at_ = kNever;
  if (why.code == Code::kDataLoss) {
    const Revision seen = shown();
    Reset();
    shown_before_reset_ = seen;
  }
  short_connections_ = env_.now() < connected_at_ + kShortConnection ? short_connections_ + 1 : 0;
  urgent_search_at_ = short_connections_ < 2
                          ? env_.now()
                          : env_.Jittered(Doubled(5ms, short_connections_, kShortConnection));
  search_at_ = urgent_search_at_ + env_.random.Between({}, kIdleSearchDelay);
}

void UpstreamConnection::Reset() {
  env_.log.Warn(
      "the cluster was replaced or restored: dropping the mirror and cancelling every watch");
  listener_.OnReset();
  header_ = {};
  applied_ = {};
  shown_ = shown_before_reset_ = awaited_ = {};
  fresh_at_ = {};
}

void UpstreamConnection::Connect(const UpstreamStatus& server) {
  auto service = selector_.Take(server.url);
  selector_.Stop();
  Drop(Error(Code::kCancelled, unresponsive_ ? "it does not answer" : "another serves better"));
  if (selector_.binding().Bind(server)) {
    Reset();
    selector_.Learn(server.member_urls);
    state_.Clear();
  }
  server_ = server;
  nearest_ = std::min(nearest_, server.round_trip);
  service_ = std::move(service);
  connected_at_ = env_.now();
  ++generation_;
  rebalances_ = 0;
  rebalance_at_ = NextRebalance();
  rebalance_ends_ = kNever;
  urgent_search_at_ = env_.Jittered(kElectionDelay);
  search_at_ = urgent_search_at_ + env_.random.Between({}, kIdleSearchDelay);
  env_.log.Info(fmt::format("upstream is {}{}", server.url.ToString(),
                            server.etcd ? ", which is etcd: forwarding only" : ""));
  env_.wake();
  if (server.etcd) {
    header_.cluster = server.cluster;
    header_.member = MemberId{server.node};
    etcd_health_ = std::make_unique<EtcdHealthChecker>(env_, *service_);
    return;
  }
  holdfastpb::FeedHello hello;
  hello.set_protocol(feed::kProtocol);
  hello.set_name(env_.options.name);
  hello.set_zone(env_.options.zone);
  hello.set_version(std::string(kVersion));
  hello.set_cluster_id(Raw(server.cluster));
  hello.set_revision(Raw(header_.revision));
  hello.set_applied_index(Raw(applied_));
  hello.set_seen_revision(Raw(std::max(shown_, shown_before_reset_)));
  feed_ = std::make_unique<feed::FeedClient>(*service_, env_.own, hello, traffic_, env_.Waker());
  listener_.OnOpening(*feed_);
  sent_tls_.clear();
  SendTls();
}

void UpstreamConnection::SendTls() {
  next_tls_check_ = env_.now() + kTlsCheckPeriod;
  if (env_.tls == nullptr) return;
  const std::string view = env_.tls->SerializeAsString();
  if (std::exchange(sent_tls_, view) != view) feed_->Out(view.size()).set_tls(view);
}

void UpstreamConnection::Send(bool waiting) {
  CheckResponsive(waiting);
  CheckHealth();
  healthy() ? Rebalance() : Search(waiting);
  if (!feed_) return;
  if (feed_->open() && awaited_ > header_.revision && env_.clock.Reached(next_ping_)) {
    feed_->Out(0).set_ping(true);
    next_ping_ = env_.now() + kPingPeriod;
  }
  if (feed_->open() && env_.now() >= next_tls_check_) SendTls();
  env_.clock.Reached(feed_->Flush(env_.now(), waiting));
  CheckResponsive(waiting);  // For the timer of a ping that has just left.
}

void UpstreamConnection::CheckResponsive(bool waiting) {
  const Instant awaiting = awaiting_since();
  if (unresponsive_) return;
  if (awaiting == kNever) {
    overdue_at_ = kNever;
    if (env_.now() > timed_out_at_ + kTimeoutResetPeriod) timeouts_ = 0;
    return;
  }
  // Leaving etcd breaks the calls in flight, so it gets the longer timeout.
  const Duration base = waiting && feed() != nullptr ? kAnswerTimeout : kIdleAnswerTimeout;
  const Duration allowance = 2 * std::min<Duration>(server_->round_trip, 1s);
  if (!env_.clock.Reached(awaiting + Doubled(base, timeouts_, kMaxAnswerTimeout) + allowance)) {
    overdue_at_ = kNever;
    return;
  }
  overdue_at_ = std::min(overdue_at_, env_.now());
  if (!env_.clock.Reached(overdue_at_ + kRecheckDelay)) return;
  unresponsive_ = true;
  ++timeouts_;
  timed_out_at_ = search_at_ = urgent_search_at_ = env_.now();
}

void UpstreamConnection::CheckHealth() {
  if (healthy()) {
    if (std::exchange(outage_, false)) env_.log.Info("the cluster is in reach");
    if (std::exchange(unhealthy_since_, kNever) != kNever) selector_.Stop();
    return;
  }
  if (unhealthy_since_ == kNever) {
    unhealthy_since_ = env_.now();
    selector_.Stop();
    rebalance_ends_ = kNever;
    if (responsive()) {
      // Most likely an election, which a new connection from every proxy would not help.
      urgent_search_at_ = env_.Jittered(kElectionDelay);
      search_at_ = env_.Jittered(2 * kIdleSearchDelay);
    }
  }
  const Duration allowance = server_ ? 4 * std::min<Duration>(server_->round_trip, 1s) : 0s;
  if (!outage_ && env_.clock.Reached(unhealthy_since_ + kOutage + allowance)) {
    outage_ = true;
    env_.log.Warn("no majority is in reach: " + DescribeProblem());
    env_.wake();
  }
}

void UpstreamConnection::Search(bool waiting) {
  if (feed_ && !feed_->open() && !unresponsive_) return;
  if (!selector_.searching()) {
    if (!env_.clock.Reached(waiting ? urgent_search_at_ : search_at_)) return;
    selector_.Start(shown());
  }
  std::vector<UpstreamStatus> found = selector_.Turn(/*only_healthy=*/responsive(), waiting);
  if (found.empty()) return;
  const auto present = [&](const UpstreamStatus& server) { return server.node == server_->node; };
  // The present upstream has recovered, and its feed is about to say so.
  if (responsive() && std::ranges::any_of(found, present)) return;
  if (unresponsive_ && found.size() > 1)
    std::erase_if(
        found, [&](const UpstreamStatus& server) { return server.node != 0 && present(server); });
  Connect(Choose(found, env_.options.zone, env_.random));
}

void UpstreamConnection::Rebalance() {
  const std::string& zone = env_.options.zone;
  // Streams to etcd would not survive a move.
  if (etcd_health_) return;
  if (bulk_ && env_.now() >= bulk_used_ + kBulkIdleLimit) {
    bulk_used_ = env_.now();
    if (!listener_.has_unmovable_call()) bulk_.reset();
  }
  if (!selector_.searching()) {
    if (!env_.clock.Reached(rebalance_at_)) return;
    selector_.Start(shown());
    rebalance_ends_ = env_.now() + kRebalanceLimit;
  }
  const std::vector<UpstreamStatus> found = selector_.Turn(/*only_healthy=*/true, /*urgent=*/false);
  const auto current = std::ranges::find(found, server_->node, &UpstreamStatus::node);
  if (current == found.end() && !env_.clock.Reached(rebalance_ends_)) return;
  if (current != found.end() && !listener_.has_unmovable_call()) {
    const UpstreamStatus& best = Choose(found, zone, env_.random);
    if (WorthMoving(*current, best, zone, env_.random)) return Connect(best);
  }
  selector_.Stop();
  if (current != found.end()) server_->feeds = current->feeds;
  ++rebalances_;
  rebalance_at_ = NextRebalance();
}

bool UpstreamConnection::Away(Duration nearest) const {
  const std::string& zone = env_.options.zone;
  return zone.empty() ? MuchFarther(server_->round_trip, nearest) : server_->zone != zone;
}

Instant UpstreamConnection::NextRebalance() {
  const bool away = Away(nearest_);
  const bool out_of_zone = away && !env_.options.zone.empty();
  const Instant next = env_.Jittered(std::max(
      Doubled(kFirstRebalance, rebalances_, out_of_zone ? kOutOfZoneRebalance : kSlowestRebalance),
      PerFeed(kRebalancePerFeed, *server_)));
  return away ? std::min(next, NextReturn()) : next;
}

Instant UpstreamConnection::NextReturn() {
  return env_.Jittered(Doubled(kFirstReturn + PerFeed(kReturnPerFeed, *server_), rebalances_, 24h));
}

Service& UpstreamConnection::bulk() {
  if (!bulk_) bulk_ = env_.dial(server_->url);
  HOLDFAST_CHECK(bulk_ != nullptr);
  bulk_used_ = env_.now();
  return *bulk_;
}

void UpstreamConnection::Show(Revision revision) {
  shown_ = std::max(shown_, revision);
  Await(revision);
}

std::string UpstreamConnection::DescribeProblem() const {
  std::string why = selector_.DescribeProblem();
  if (why.empty() && service_) {
    why = fmt::format("{}: {}", server_->url.ToString(),
                      responsive() ? server_->problem : "no answer");
  }
  if (why.empty()) why = last_loss_;
  return why.empty() ? "no endpoint has answered yet" : why;
}

Error UpstreamConnection::OutageError(const Call& call) const {
  // The Go client abandons a watch that ends with "etcdserver: no leader", so this differs.
  if (call.info().method == Method::kWatch && !call.info().require_leader) {
    return {Code::kUnavailable, "holdfast: no majority is in reach", DescribeProblem()};
  }
  return errors::kNoLeader.Because(DescribeProblem());
}

Duration UpstreamConnection::staleness() const {
  const Duration age = env_.now() - fresh_at_;
  return healthy() && (age < kFresh || etcd_health_) ? Duration{} : std::max<Duration>(age, 1ms);
}
}  // namespace holdfast::proxy
