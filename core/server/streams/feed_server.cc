#include "core/server/streams/feed_server.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/feed/protocol.h"
#include "core/feed/server.h"

namespace holdfast {
namespace {
using holdfastpb::FetchResponse;

// A page of a fetch ends at the first key or revision beyond these.
constexpr std::size_t kPageBytes = 1 << 20;
constexpr std::size_t kPageChanges = 16384;
constexpr Duration kRosterPeriod = 250ms;
// Proxies that start together all see no load, and must not all choose the leader.
constexpr Duration kInvitationPeriod = 1s;

class MemberCaller final : public feed::KnownCaller {
 public:
  MemberCaller(const StateView& state, const Consensus& consensus, CallerPtr caller)
      : state_(state), consensus_(consensus), caller_(std::move(caller)) {}

  [[nodiscard]] Result<IdentityPtr> identity() const override {
    return state_.Recheck(caller_->principal);
  }
  [[nodiscard]] std::optional<Duration> lifetime() const override {
    if (caller_->expires == ClusterTime::max()) return std::nullopt;
    return caller_->expires - consensus_.clock();
  }

 private:
  const StateView& state_;
  const Consensus& consensus_;
  CallerPtr caller_;
};

// A member has every range.
class MemberHold final : public feed::Hold {
 public:
  MemberHold(const StateView& state, KeyRange range) : view_(state), range_(std::move(range)) {}

  [[nodiscard]] State state() const override { return State::kLive; }
  [[nodiscard]] Revision oldest() const override { return compacted(); }
  [[nodiscard]] Revision compacted() const override { return view_.compacted(range_); }

 private:
  const StateView& view_;
  KeyRange range_;
};

void AppendKeys(const StateView& state, const KeyRange& range, std::string& out) {
  state.Scan(range, state.history().revision(), [&](const Record& record) {
    if (out.size() >= kPageBytes) {
      wire::AppendNumber(out, FetchResponse::kMoreFieldNumber, true);
      return false;
    }
    feed::AppendChange(out, FetchResponse::kChangesFieldNumber, record, nullptr);
    return true;
  });
}

void AppendHistory(const StateView& state, const KeyRange& range,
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

Result<std::string> Fetch(const StateView& state, const Identity& identity,
                          std::string_view encoded) {
  holdfastpb::FetchRequest request;
  HOLDFAST_TRY(ParseMessage(encoded, request));
  const KeyRange range = feed::FromWire(request.range());
  if (range.empty() || request.from() < 0 || request.until() < request.from()) {
    return errors::kBadArgument.Because("a fetch needs a range of keys and one of revisions");
  }
  HOLDFAST_TRY(feed::CheckRead(identity, range));
  std::string answer;
  wire::AppendHeader(answer, state.header());
  if (request.from() == 0) {
    AppendKeys(state, range, answer);
  } else {
    AppendHistory(state, range, request, answer);
  }
  if (state.damaged()) return errors::kUnhealthy;
  return answer;
}
}  // namespace

class FeedServer::Host final : public feed::Host {
 public:
  Host(StateView& state, Service& member, Consensus& consensus, std::size_t max_request_bytes)
      : view_(state), member_(member), consensus_(consensus), server_(*this) {
    state_.max_request_bytes = max_request_bytes;
  }

  feed::Server& server() { return server_; }

  void Accept(CallPtr call) {
    if (call->info().method == Method::kSurvey) return Survey(*call);
    if (call->info().method != Method::kFetch) return server_.Serve(std::move(call));
    view_.Identify(call->info().credentials, [this, call](const Result<CallerPtr>& caller) {
      if (!caller.ok()) return call->Finish(caller.error());
      const Result<std::string> page = Fetch(view_, *(*caller)->identity, call->request());
      page.ok() ? call->Reply(*page) : call->Finish(page.error());
    });
  }

  Instant Turn(Instant now) {
    now_ = now;
    if (consensus_.status().leader != kNoMember) last_led_ = now;
    return server_.Turn(now);
  }

  void Serve(CallPtr call) override { member_.Serve(std::move(call)); }
  [[nodiscard]] const History& history() const override { return view_.history(); }
  [[nodiscard]] LogIndex applied() const override { return consensus_.status().applied; }
  // A member that has had no leader since it started cannot tell, so it gives the clock's reading,
  // which is the host's uptime.
  [[nodiscard]] Duration out_of_touch() const override { return now_ - last_led_; }

  const feed::HostState& state() override {
    const MemberStatus& standing = consensus_.status();
    state_.cluster = standing.cluster;
    state_.ancestors = standing.ancestors;
    state_.member = standing.self;
    state_.term = standing.term;
    state_.auth_enabled = view_.auth_enabled();
    state_.problem =
        standing.unfit.value_or(standing.leader == kNoMember ? "it has no leader" : "");
    if (now_ >= next_roster_) ReadRoster();
    return state_;
  }

  void Identify(std::shared_ptr<const Credentials> credentials,
                std::function<void(Identified)> done) override {
    view_.Identify(std::move(credentials), [this, done = std::move(done)](Result<CallerPtr> found) {
      if (!found.ok()) return done(found.error());
      done(Identified(std::make_unique<MemberCaller>(view_, consensus_, std::move(*found))));
    });
  }

  std::unique_ptr<feed::Hold> Keep(const KeyRange& range, bool /*previous*/,
                                   const feed::KnownCaller* /*caller*/) override {
    return std::make_unique<MemberHold>(view_, range);
  }

  void Barrier(std::function<void(const Status&)> done) override {
    consensus_.ReadIndex(std::move(done));
  }
  void Wake() override { consensus_.Wake(); }

 private:
  void ReadRoster() {
    next_roster_ = now_ + kRosterPeriod;
    holdfastpb::DescribeResponse cluster;
    consensus_.Describe(cluster);
    state_.member_urls.clear();
    for (const holdfastpb::MemberView& member : cluster.members()) {
      if (MemberId{member.id()} == state_.member) zone_ = member.zone();
      if (member.role() == "learner") continue;
      state_.member_urls.insert(state_.member_urls.end(), member.client_urls().begin(),
                                member.client_urls().end());
    }
  }

  void Survey(Call& call) {
    if (consensus_.status().learner) return call.Finish(errors::kNotForLearner);
    holdfastpb::SurveyResponse out;
    out.set_problem(state().problem);
    feed::ToWire(view_.header(), *out.mutable_header());
    out.set_zone(zone_);
    out.set_feeds(server_.size());
    if (consensus_.status().leader == state_.member && now_ >= next_invitation_) {
      out.set_inviting(true);
      next_invitation_ = now_ + kInvitationPeriod;
    }
    for (const std::string& url : state_.member_urls) out.add_member_urls(url);
    for (const ClusterId id : state_.ancestors) out.add_ancestors(Raw(id));
    out.set_fenced(consensus_.status().state == MemberState::kFenced);
    call.Reply(out.SerializeAsString());
  }

  StateView& view_;
  Service& member_;
  Consensus& consensus_;
  feed::HostState state_;
  std::string zone_;
  Instant now_;
  Instant last_led_;
  Instant next_roster_;
  Instant next_invitation_;
  feed::Server server_;
};

FeedServer::FeedServer(StateView& state, Service& member, Consensus& consensus,
                       std::size_t max_request_bytes)
    : host_(std::make_unique<Host>(state, member, consensus, max_request_bytes)) {}

FeedServer::~FeedServer() = default;

void FeedServer::Serve(CallPtr call) { host_->Accept(std::move(call)); }
Instant FeedServer::Turn(Instant now) { return host_->Turn(now); }
void FeedServer::Dispatch() { host_->server().Dispatch(); }
void FeedServer::Compacted() { host_->server().HoldsChanged(); }
void FeedServer::AccessChanged() { host_->server().AccessChanged(); }
void FeedServer::HistoryReplaced() { host_->server().HistoryReplaced(); }
void FeedServer::EndAll(const Error& error) { host_->server().EndAll(error); }
std::size_t FeedServer::feeds() const { return host_->server().size(); }

void FeedServer::Describe(holdfastpb::DescribeResponse& out) const {
  host_->server().Describe(out);
}
}  // namespace holdfast
