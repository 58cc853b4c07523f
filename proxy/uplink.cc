#include "proxy/uplink.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/base/version.h"

namespace holdfast::proxy {
namespace {
// How long an answer may be overdue, beside some round trips, before another upstream is sought.
constexpr Duration kPatience = 250ms;
constexpr Duration kSlowPatience = 2s;  // With nobody waiting, and for the opening of a feed.
constexpr Duration kLongestPatience = 16s;
constexpr Duration kForgiveness = 5s;
// The proxy may be the one that stalled, with the answer lying unread in its socket.
constexpr Duration kSecondLook = 20ms;
// No election or failover should take this long, beside some round trips.
constexpr Duration kOutage = 2s;
constexpr Duration kFresh = 1500ms;  // A little over the time between pings.
constexpr Duration kNudgePeriod = 10ms;
constexpr Duration kBulkIdleLimit = 30s;

// Each is jittered. Proxies that nobody waits for give way to the others.
constexpr Duration kIdleSearchDelay = 500ms;
constexpr Duration kElectionDelay = 200ms;
constexpr Duration kShortLink = 1s;
constexpr Duration kFirstReview = 10s;
constexpr Duration kAwayReview = 30s;  // At the longest, while outside its zone.
constexpr Duration kSlowestReview = 8min;
constexpr Duration kReviewLimit = 3s;
// Each review costs every member a handshake, so the more proxies there are, the rarer it is.
constexpr Duration kReviewPerFeed = 200ms;
}  // namespace

Uplink::Uplink(Context& context, Listener& listener)
    : context_(context), listener_(listener), scout_(context) {}

Uplink::~Uplink() = default;

void Uplink::Receive() {
  // Time for which the proxy itself stood still says nothing about the cluster.
  if (troubled_since_ != kNever) troubled_since_ += context_.late;
  Status status;
  if (pulse_) {
    status = pulse_->Turn(*upstream_, scout_);
    Show(upstream_->revision);
  }
  while (link_ && status.ok()) {
    const bool first = !link_->open();
    if (!link_->Next(context_.now, down_)) {
      if (link_->ended()) status = *link_->ended();
      break;
    }
    status = TakeIn(down_, first);
  }
  if (!status.ok()) Drop(status.error());
  if (owed_since() > suspected_at_) mute_ = false;
  JudgeHealth();
}

Instant Uplink::owed_since() const {
  if (link_) return link_->owed_since();
  return pulse_ ? pulse_->owed_since() : kNever;
}

Status Uplink::TakeIn(const holdfastpb::FeedDown& down, bool first) {
  if (Revision(down.revision()) < header_.revision || (first && !down.has_state())) {
    return Error(Code::kInternal, "holdfast: the upstream broke the feed's protocol");
  }
  if (down.has_state()) {
    const holdfastpb::FeedState& state = down.state();
    if (!std::ranges::equal(state.member_urls(), state_.member_urls())) {
      if (!state.member_urls().empty()) {
        scout_.Learn({state.member_urls().begin(), state.member_urls().end()});
      }
      reviews_ = 0;
      review_at_ = std::min(review_at_, NextReview());
    }
    for (const std::uint64_t id : state.ancestors()) scout_.binding().AddAncestor(ClusterId{id});
    state_ = state;
    header_.cluster = ClusterId{state.cluster_id()};
    header_.member = MemberId{state.member_id()};
    header_.term = std::max(header_.term, Term(state.term()));
    upstream_->problem = state.problem();
    const Instant in_touch = context_.now - Duration(state.out_of_touch_us());
    // The copy is never newer than its source, and never older than it once was.
    if (!state.problem().empty()) fresh_at_ = std::max(fresh_at_, in_touch);
  }
  if (upstream_->problem.empty()) fresh_at_ = context_.now;
  applied_ = std::max(applied_, LogIndex(down.applied_index()));
  HOLDFAST_TRY(listener_.OnChanges(down));
  header_.revision = Revision(down.revision());
  listener_.OnNotices(down, first);
  return {};
}

void Uplink::Drop(const Error& why) {
  if (!service_) return;
  last_loss_ = fmt::format("{}: {}", upstream_->url.ToString(), why.ToString());
  context_.world.log.Info("left " + last_loss_);
  listener_.OnLost();
  totals_ = totals();
  link_.reset();
  pulse_.reset();
  bulk_.reset();
  service_.reset();
  mute_ = false;
  overdue_at_ = kNever;
  if (why.code == Code::kDataLoss) Reset();
  short_links_ = context_.now < connected_at_ + kShortLink ? short_links_ + 1 : 0;
  hurried_search_at_ =
      short_links_ < 2 ? context_.now : context_.Jittered(Doubled(5ms, short_links_, kShortLink));
  search_at_ = hurried_search_at_ + context_.random.Between({}, kIdleSearchDelay);
}

void Uplink::Reset() {
  context_.world.log.Warn(
      "the cluster was replaced or restored: dropping the mirror and cancelling every watch");
  listener_.OnReset();
  header_ = {};
  applied_ = {};
  shown_ = awaited_ = {};
  fresh_at_ = {};
}

void Uplink::Connect(const Finding& finding) {
  auto service = scout_.Take(finding.url);
  scout_.Stop();
  Drop(Error(Code::kCancelled, mute_ ? "it does not answer" : "another serves better"));
  if (scout_.binding().Bind(finding)) {
    Reset();
    scout_.Learn(finding.member_urls);
    state_.Clear();
  }
  upstream_ = finding;
  service_ = std::move(service);
  connected_at_ = context_.now;
  ++totals_.connections;
  reviews_ = 0;
  review_at_ = NextReview();
  review_ends_ = kNever;
  hurried_search_at_ = context_.Jittered(kElectionDelay);
  search_at_ = hurried_search_at_ + context_.random.Between({}, kIdleSearchDelay);
  context_.world.log.Info(fmt::format("upstream is {}{}", finding.url.ToString(),
                                      finding.etcd ? ", which is etcd: forwarding only" : ""));
  context_.world.wake();
  if (finding.etcd) {
    header_.cluster = finding.cluster;
    header_.member = MemberId{finding.node};
    pulse_ = std::make_unique<EtcdPulse>(context_, *service_);
    return;
  }
  holdfastpb::FeedHello hello;
  hello.set_protocol(feed::kProtocol);
  hello.set_name(context_.options.name);
  hello.set_zone(context_.options.zone);
  hello.set_version(std::string(kVersion));
  hello.set_cluster_id(Raw(finding.cluster));
  hello.set_revision(Raw(header_.revision));
  hello.set_applied_index(Raw(applied_));
  hello.set_seen_revision(Raw(shown_));
  ++generation_;
  link_ = std::make_unique<feed::Link>(*service_, context_.own, hello, context_.Waker());
  listener_.OnOpening(*link_);
}

void Uplink::Send(bool waiting) {
  JudgeSilence(waiting);
  JudgeHealth();
  healthy() ? Review() : Search(waiting);
  if (!link_) return;
  if (link_->open() && awaited_ > header_.revision && context_.Reached(next_nudge_)) {
    link_->Out(0).set_ping(true);
    next_nudge_ = context_.now + kNudgePeriod;
  }
  context_.Reached(link_->Flush(context_.now, waiting));
  JudgeSilence(waiting);  // For the timer of a ping that has just left.
}

void Uplink::JudgeSilence(bool waiting) {
  const Instant owed = owed_since();
  if (mute_) return;
  if (owed == kNever) {
    overdue_at_ = kNever;
    if (context_.now > suspected_at_ + kForgiveness) suspicions_ = 0;
    return;
  }
  // Leaving etcd breaks the calls in flight, so it gets the benefit of the doubt.
  const Duration base = waiting && feed() != nullptr ? kPatience : kSlowPatience;
  const Duration allowance = 2 * std::min<Duration>(upstream_->round_trip, 1s);
  if (!context_.Reached(owed + Doubled(base, suspicions_, kLongestPatience) + allowance)) {
    overdue_at_ = kNever;
    return;
  }
  overdue_at_ = std::min(overdue_at_, context_.now);
  if (!context_.Reached(overdue_at_ + kSecondLook)) return;
  mute_ = true;
  ++suspicions_;
  suspected_at_ = search_at_ = hurried_search_at_ = context_.now;
}

void Uplink::JudgeHealth() {
  if (healthy()) {
    if (std::exchange(outage_, false)) context_.world.log.Info("the cluster is in reach");
    if (std::exchange(troubled_since_, kNever) != kNever) scout_.Stop();
    return;
  }
  if (troubled_since_ == kNever) {
    troubled_since_ = context_.now;
    scout_.Stop();
    review_ends_ = kNever;
    if (responsive()) {
      // Most likely an election, which a new connection from every proxy would not help.
      hurried_search_at_ = context_.Jittered(kElectionDelay);
      search_at_ = context_.Jittered(2 * kIdleSearchDelay);
    }
  }
  const Duration allowance = upstream_ ? 4 * std::min<Duration>(upstream_->round_trip, 1s) : 0s;
  if (!outage_ && context_.Reached(troubled_since_ + kOutage + allowance)) {
    outage_ = true;
    context_.world.log.Warn("no majority is in reach: " + Trouble());
    context_.world.wake();
  }
}

void Uplink::Search(bool waiting) {
  if (link_ && !link_->open() && !mute_) return;
  if (!scout_.searching()) {
    if (!context_.Reached(waiting ? hurried_search_at_ : search_at_)) return;
    scout_.Start(shown());
  }
  std::vector<Finding> found = scout_.Turn(/*only_healthy=*/responsive(), waiting);
  if (found.empty()) return;
  const auto present = [&](const Finding& finding) { return finding.node == upstream_->node; };
  // Its own word that it has recovered is on its way.
  if (responsive() && std::ranges::any_of(found, present)) return;
  if (mute_ && found.size() > 1)
    std::erase_if(found,
                  [&](const Finding& finding) { return finding.node != 0 && present(finding); });
  Connect(Choose(found, context_.options.zone, context_.random));
}

void Uplink::Review() {
  const std::string& zone = context_.options.zone;
  // Streams to etcd would not survive a move.
  if (pulse_) return;
  if (bulk_ && context_.now >= bulk_used_ + kBulkIdleLimit) {
    bulk_used_ = context_.now;
    if (!listener_.anchored()) bulk_.reset();
  }
  if (!scout_.searching()) {
    if (!context_.Reached(review_at_)) return;
    scout_.Start(shown());
    review_ends_ = context_.now + kReviewLimit;
  }
  const std::vector<Finding> found = scout_.Turn(/*only_healthy=*/true, /*hurry=*/false);
  const auto current = std::ranges::find(found, upstream_->node, &Finding::node);
  if (current == found.end() && !context_.Reached(review_ends_)) return;
  if (current != found.end() && !listener_.anchored()) {
    const Finding& best = Choose(found, zone, context_.random);
    if (WorthMoving(*current, best, zone, context_.random)) return Connect(best);
  }
  scout_.Stop();
  if (current != found.end()) upstream_->feeds = current->feeds;
  ++reviews_;
  review_at_ = NextReview();
}

Instant Uplink::NextReview() {
  const std::string& zone = context_.options.zone;
  const bool away = !zone.empty() && upstream_->zone != zone;
  const auto feeds = static_cast<std::int64_t>(std::min<std::uint64_t>(upstream_->feeds, 10000));
  return context_.Jittered(
      std::max(Doubled(kFirstReview, reviews_, away ? kAwayReview : kSlowestReview),
               kReviewPerFeed * feeds));
}

Service& Uplink::bulk() {
  if (!bulk_) bulk_ = context_.world.dial(upstream_->url);
  HOLDFAST_CHECK(bulk_ != nullptr);
  bulk_used_ = context_.now;
  return *bulk_;
}

void Uplink::Show(Revision revision) {
  shown_ = std::max(shown_, revision);
  Await(revision);
}

std::string Uplink::Trouble() const {
  std::string why = scout_.Trouble();
  if (why.empty() && service_) {
    why = fmt::format("{}: {}", upstream_->url.ToString(),
                      responsive() ? upstream_->problem : "no answer");
  }
  if (why.empty()) why = last_loss_;
  return why.empty() ? "no endpoint has answered yet" : why;
}

Error Uplink::OutageError(const Call& call) const {
  // On etcd's words for it, the Go client gives up a watch for good.
  if (call.info().method == Method::kWatch && !call.info().require_leader) {
    return {Code::kUnavailable, "holdfast: no majority is in reach", Trouble()};
  }
  return errors::kNoLeader.Because(Trouble());
}

Duration Uplink::staleness() const {
  const Duration age = context_.now - fresh_at_;
  return healthy() && (age < kFresh || pulse_) ? Duration{} : std::max<Duration>(age, 1ms);
}

Uplink::Totals Uplink::totals() const {
  Totals totals = totals_;
  if (link_) {
    totals.bytes_sent += link_->bytes_sent();
    totals.bytes_received += link_->bytes_received();
  }
  return totals;
}
}  // namespace holdfast::proxy
