#include "core/server/streams/feed_server.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/feed/protocol.h"
#include "core/watch/watch_permit.h"

namespace holdfast {
namespace {
using holdfastpb::FetchResponse;

// A page of a fetch ends at the first key or revision beyond these.
constexpr std::size_t kPageBytes = 1 << 20;
constexpr std::size_t kPageChanges = 16384;
constexpr Duration kMembersPeriod = 250ms;
// Proxies that start together all see no load, and must not all choose the leader.
constexpr Duration kInvitationPeriod = 1s;

class MemberCaller final : public feed::KnownCaller {
 public:
  MemberCaller(const LocalMember& member, CallerPtr caller)
      : member_(member), caller_(std::move(caller)) {}

  [[nodiscard]] Result<IdentityPtr> identity() const override {
    return member_.store.access.Identify(caller_->principal);
  }
  [[nodiscard]] std::optional<Duration> lifetime() const override {
    if (caller_->expires == ClusterTime::max()) return std::nullopt;
    return caller_->expires - member_.consensus.clock();
  }

 private:
  const LocalMember& member_;
  CallerPtr caller_;
};

// A member has every range.
class MemberSubscription final : public feed::RangeSubscription {
 public:
  MemberSubscription(const LiveView& state, KeyRange range)
      : view_(state), range_(std::move(range)) {}

  [[nodiscard]] State state() const override { return State::kLive; }
  [[nodiscard]] Revision oldest() const override { return compacted(); }
  [[nodiscard]] Revision compacted() const override { return view_.compacted(range_); }

 private:
  const LiveView& view_;
  KeyRange range_;
};

void AppendKeys(const MvccStore& keys, const KeyRange& range, std::string& out) {
  keys.Scan(range, keys.revision(), [&](const Record& record) {
    if (out.size() >= kPageBytes) {
      wire::AppendNumber(out, FetchResponse::kMoreFieldNumber, true);
      return false;
    }
    feed::AppendChange(out, FetchResponse::kChangesFieldNumber, record, nullptr);
    return true;
  });
}

void AppendHistory(const LiveView& state, const KeyRange& range,
                   const holdfastpb::FetchRequest& request, std::string& out) {
  const Revision from(request.from());
  const Revision compacted = state.compacted(range);
  if (from < compacted) {
    return wire::AppendNumber(out, FetchResponse::kCompactedRevisionFieldNumber, Raw(compacted));
  }
  const History& history = state.history();
  std::vector<Change> changes;
  Revision next = from > history.revision() ? from : history.Read(from, kPageChanges, changes);
  next = std::min(next, Revision(request.until()));
  Revision last;
  for (const Change& change : changes) {
    const Revision revision = change.record->mod_revision();
    if (out.size() >= kPageBytes && revision != last) next = std::min(next, revision);
    if (revision >= next) break;
    if (!range.Contains(change.record->key())) continue;
    last = revision;
    feed::AppendChange(out, FetchResponse::kChangesFieldNumber, *change.record,
                       request.previous() && revision > compacted ? change.previous : nullptr);
  }
  wire::AppendNumber(out, FetchResponse::kNextFieldNumber, Raw(next));
}

Result<std::string> Fetch(const LiveView& state, const Identity& identity, RateLimit& rate,
                          std::string_view encoded) {
  holdfastpb::FetchRequest request;
  HOLDFAST_TRY(ParseMessage(encoded, request));
  const KeyRange range = feed::FromWire(request.range());
  if (range.empty() || request.from() < 0 || request.until() < request.from()) {
    return errors::kBadArgument.Because("a fetch needs a range of keys and one of revisions");
  }
  HOLDFAST_TRY(CheckRead(identity, range));
  std::string answer;
  wire::AppendHeader(answer, state.member().Header());
  if (request.from() == 0) {
    HOLDFAST_TRY(rate.Charge(identity, state.member().now));
    AppendKeys(*state.member().store.keys, range, answer);
  } else {
    AppendHistory(state, range, request, answer);
  }
  if (state.member().damaged()) return errors::kUnhealthy;
  return answer;
}
}  // namespace

FeedServer::FeedServer(LiveView& view, Service& member, Consensus& consensus,
                       std::size_t max_request_bytes)
    : view_(view), consensus_(consensus), server_(*this, member) {
  state_.set_max_request_bytes(max_request_bytes);
}

void FeedServer::Serve(CallPtr call) {
  if (call->info().method == Method::kSurvey) return Survey(*call);
  if (call->info().method != Method::kFetch) return server_.Serve(std::move(call));
  view_.Identify(call->info().credentials, [this, call](const Result<CallerPtr>& caller) {
    if (!caller.ok()) return call->Finish(caller.error());
    const Identity& who = *(*caller)->identity;
    const Result<std::string> page = Fetch(view_, who, fetch_rates_[who.user], call->request());
    page.ok() ? call->Reply(*page) : call->Finish(page.error());
  });
}

Instant FeedServer::Turn(Instant now) {
  now_ = now;
  if (consensus_.status().leader != kNoMember) last_led_ = now;
  return server_.Turn(now);
}

const holdfastpb::FeedState& FeedServer::state() {
  const MemberStatus& status = consensus_.status();
  state_.set_cluster_id(Raw(status.cluster));
  state_.set_member_id(Raw(status.self));
  state_.set_term(Raw(status.term));
  state_.set_auth_enabled(view_.member().store.access.tables().enabled);
  state_.set_problem(status.problem.value_or(status.leader == kNoMember ? "it has no leader" : ""));
  state_.clear_ancestors();
  for (const ClusterId id : status.ancestors) state_.add_ancestors(Raw(id));
  if (now_ >= next_members_) ReadMembers();
  return state_;
}

void FeedServer::Identify(std::shared_ptr<const Credentials> credentials,
                          std::function<void(Identified)> done) {
  view_.Identify(std::move(credentials), [this, done = std::move(done)](Result<CallerPtr> found) {
    if (!found.ok()) return done(found.error());
    done(Identified(std::make_unique<MemberCaller>(view_.member(), std::move(*found))));
  });
}

std::shared_ptr<const feed::RangeSubscription> FeedServer::Subscribe(
    const KeyRange& range, bool /*previous*/, const feed::KnownCaller* /*caller*/) {
  return std::make_shared<MemberSubscription>(view_, range);
}

void FeedServer::ReadMembers() {
  next_members_ = now_ + kMembersPeriod;
  holdfastpb::DescribeResponse cluster;
  consensus_.Describe(cluster);
  state_.clear_member_urls();
  for (const holdfastpb::MemberView& member : cluster.members()) {
    if (member.id() == state_.member_id()) zone_ = member.zone();
    if (member.role() != "learner") state_.mutable_member_urls()->MergeFrom(member.client_urls());
  }
}

void FeedServer::Survey(Call& call) {
  if (consensus_.status().learner) return call.Finish(errors::kNotForLearner);
  holdfastpb::SurveyResponse out;
  server_.Survey(out);
  out.set_zone(zone_);
  if (consensus_.status().leader == consensus_.status().self && now_ >= next_invitation_) {
    out.set_inviting(true);
    next_invitation_ = now_ + kInvitationPeriod;
  }
  out.set_imported_from(Raw(view_.member().store.imported_from));
  out.set_fenced(consensus_.status().state == MemberState::kFenced);
  call.Reply(out.SerializeAsString());
}
}  // namespace holdfast
