#include "core/server/reads/feed_server.h"

#include "core/api/errors.h"

namespace holdfast {
namespace {
// Proxies that start together all see no load, and must not all choose the leader.
constexpr Duration kInvitationPeriod = 1s;

class MemberCaller final : public feed::KnownCaller {
 public:
  MemberCaller(const ReaderView& member, CallerPtr caller)
      : member_(member), caller_(std::move(caller)) {}

  [[nodiscard]] Result<IdentityPtr> identity() const override { return member_.RightsOf(*caller_); }
  [[nodiscard]] std::optional<Duration> lifetime() const override {
    if (caller_->expires == ClusterTime::max()) return std::nullopt;
    return caller_->expires - member_.clock();
  }

 private:
  const ReaderView& member_;
  CallerPtr caller_;
};

// A member has every range.
class MemberSubscription final : public feed::RangeSubscription {
 public:
  MemberSubscription(const MvccView& keys, KeyRange range)
      : keys_(keys), range_(std::move(range)) {}

  [[nodiscard]] State state() const override { return State::kLive; }
  [[nodiscard]] Revision oldest() const override { return compacted(); }
  [[nodiscard]] Revision compacted() const override {
    return keys_.compact_revisions().Highest(range_);
  }

 private:
  const MvccView& keys_;
  KeyRange range_;
};
}  // namespace

void FeedServer::Serve(CallPtr call) {
  call->info().method == Method::kSurvey ? Survey(*call) : server_.Serve(std::move(call));
}

Instant FeedServer::Turn(Instant now) {
  if (member_.status().leader != kNoMember) last_led_ = now;
  return server_.Turn(now);
}

const holdfastpb::FeedState& FeedServer::state() {
  if (facts_ == member_.version.facts) return state_;
  facts_ = member_.version.facts;
  const MemberStatus& status = facts_->status;
  state_.set_max_request_bytes(member_.options.max_request_bytes);
  state_.set_cluster_id(Raw(status.cluster));
  state_.set_member_id(Raw(status.self));
  state_.set_term(Raw(status.term));
  state_.set_auth_enabled(facts_->auth_enabled);
  state_.set_problem(status.problem.value_or(status.leader == kNoMember ? "it has no leader" : ""));
  state_.clear_ancestors();
  for (const ClusterId id : status.ancestors) state_.add_ancestors(Raw(id));
  state_.mutable_member_urls()->Assign(facts_->member_urls.begin(), facts_->member_urls.end());
  state_.clear_sound_members();
  for (const MemberId id : facts_->sound_members) state_.add_sound_members(Raw(id));
  return state_;
}

void FeedServer::Identify(std::shared_ptr<const Credentials> credentials,
                          std::function<void(Identified)> done) {
  member_.Identify(std::move(credentials), nullptr,
                   [this, done = std::move(done)](Result<CallerPtr> found) {
                     if (!found.ok()) return done(found.error());
                     done(Identified(std::make_unique<MemberCaller>(member_, std::move(*found))));
                   });
}

std::shared_ptr<const feed::RangeSubscription> FeedServer::Subscribe(
    const KeyRange& range, bool /*previous*/, const feed::KnownCaller* /*caller*/) {
  return std::make_shared<MemberSubscription>(member_.version.keys, range);
}

void FeedServer::Survey(Call& call) {
  const MemberFacts& facts = *member_.version.facts;
  holdfastpb::SurveyResponse out;
  server_.Survey(out);
  out.set_feeds(facts.feeds);
  out.set_zone(facts.zone);
  if (facts.status.leader == facts.status.self && member_.now >= next_invitation_) {
    out.set_inviting(true);
    next_invitation_ = member_.now + kInvitationPeriod;
  }
  out.set_imported_from(Raw(facts.imported_from));
  out.set_fenced(facts.status.state == MemberState::kFenced);
  call.Reply(out.SerializeAsString());
}
}  // namespace holdfast
