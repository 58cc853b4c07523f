#include "core/server/reads/reader.h"

#include "core/api/errors.h"
#include "core/server/reads/watch_guard.h"

namespace holdfast {
namespace {
// The list of proxies for `status` is made again this often, for each feed in it.
constexpr Duration kListingTimePerFeed = 200us;
}  // namespace

bool Reader::Serves(Method method) {
  using enum Method;
  return method == kRange || method == kRangeStream || method == kWatch || method == kFeed ||
         method == kFetch || method == kRelay || method == kSurvey;
}

Reader::Reader(ReaderLink& link, StateVersion first, Service& service, std::function<void()> wake)
    : link_(link),
      wake_(std::move(wake)),
      member_(link, std::move(first),
              [this] {
                if (!beginning_) wake_();
              }),
      watches_(member_.version.keys,
               {[this] { return member_.Header(); }, [this] { member_.Wake(); },
                member_.usage->watches, &member_.meter},
               {.progress_interval = member_.options.watch_progress_interval}),
      feeds_(member_, service) {}

void Reader::Serve(CallPtr call) {
  member_.NoteCaller();
  member_.Wake();
  // A stream's messages cannot wait for a listener. They too are acted on in turns.
  if (call->info().method == Method::kFeed) return feeds_.Serve(std::move(call));
  if (call->info().method != Method::kWatch) return arrived_.push_back(std::move(call));
  std::unique_ptr<WatchGuard> guard = MakeWatchGuard(member_, call->info());
  watches_.Serve(std::move(call), std::move(guard));
}

void Reader::Start(CallPtr call) {
  if (call->done() || member_.RedirectIfUnable(*call)) return;
  const Method method = call->info().method;
  if (method == Method::kRelay || method == Method::kSurvey) return feeds_.Serve(std::move(call));
  member_.meter.Begin(*call);
  if (method == Method::kFetch) return fetches_.Serve(call);
  authorizer_.Admit(std::move(call), enqueue_);
}

void Reader::Take(ReaderLink::Message message) {
  if (auto* version = std::get_if<StateVersion>(&message)) return OnVersion(std::move(*version));
  if (auto* answer = std::get_if<ReaderAnswer>(&message))
    return member_.OnAnswer(std::move(*answer));
  OnCorruption();
}

void Reader::BeginTurn(Instant now) {
  member_.now = now;
  member_.meter.BeginTurn(now);
  beginning_ = true;
  // Calls that come meanwhile may follow a newer version, and so wait for the next turn.
  std::vector<CallPtr> arrived = std::exchange(arrived_, {});
  const BootTime current_at = link_.current_at();
  link_.Receive(messages_);
  for (ReaderLink::Message& message : messages_) Take(std::move(message));
  member_.OnCurrentAt(current_at);
  messages_.clear();
  InvalidateStreamsIfDamaged();
  for (CallPtr& call : arrived) Start(std::move(call));
  member_.FlushReads();
  beginning_ = false;
}

Instant Reader::EndTurn(Instant now) {
  BeginTurn(now);
  Instant next = std::min(watches_.Turn(now), feeds_.Turn(now));
  const bool fetches_left = fetches_.Turn();
  next = std::min(next, incremental_.Turn());
  queue_.BeginTurn();
  InvalidateStreamsIfDamaged();
  next = std::min({next, queue_.next_turn(), Report(), member_.meter.EndTurn()});
  return fetches_left || !arrived_.empty() ? now : next;
}

Instant Reader::Report() {
  const std::size_t feeds = feeds_.feeds();
  const WatchHub::Counts watches = watches_.counts();
  if (link_.Report({watches, feeds, feeds > 0 || watches.streams > 0})) return member_.now;
  if (feeds == 0 && !proxies_listed_) return kNever;
  if (member_.now < next_listing_) return next_listing_;
  next_listing_ = member_.now + kListingTimePerFeed * static_cast<std::int64_t>(feeds);
  holdfastpb::DescribeResponse proxies;
  feeds_.Describe(proxies);
  link_.ReportProxies(std::move(proxies));
  proxies_listed_ = feeds > 0;
  return kNever;
}

void Reader::OnVersion(StateVersion version) {
  StateVersion& own = member_.version;
  const bool replaced = &version.keys.store() != &own.keys.store();
  const bool compacted = !replaced && version.keys.pin() != own.keys.pin();
  const bool deletion_finished = replaced || version.deletions_finished != own.deletions_finished;
  const bool state_changed = version.facts->status.state != member_.status().state;
  // Streams that keep up are sent the changes so far, while those are still in the history.
  if (compacted) own.keys.AdvanceTo(version.keys.revision());
  if ((compacted || replaced) && !member_.damaged()) {
    watches_.Dispatch();
    feeds_.Dispatch();
  }
  const bool auth_toggled = version.facts->auth_enabled != own.facts->auth_enabled;
  own = std::move(version);
  const bool rights_changed = own.rights && member_.OnAccessChanged(*own.rights);
  own.rights.reset();
  if (replaced) {
    // Watches check their permissions again here, and feeds end.
    invalidated_ = false;
    member_.OnKeysReplaced();
    watches_.HistoryReplaced();
    feeds_.HistoryReplaced();
  } else {
    if (compacted) feeds_.Compacted();
    if (rights_changed || auth_toggled) {
      watches_.AccessChanged();
      feeds_.AccessChanged();
    }
  }
  if (deletion_finished) {
    watches_.RevisionCompleted();
    fetches_.OnDeletionFinished();
  }
  if (state_changed && member_.status().state != MemberState::kServing) EndStreams();
}

void Reader::EndStreams() {
  const MemberStatus& status = member_.status();
  // Once the streams have ended, their clients can no longer be told to list again.
  if (status.state == MemberState::kRepairing) OnCorruption();
  const Error error = errors::kUnhealthy.Because(member_.problem());
  watches_.EndAll(error, /*leaderless=*/status.leader == kNoMember);
  feeds_.EndAll(error);
  fetches_.OnDeletionFinished();
  if (!MayAnswer(status.state, Method::kRange)) incremental_.RedirectAll(error.detail);
}

void Reader::OnCorruption() {
  invalidated_ = member_.keys().damage().has_value();
  const std::string reason(kStateDamaged);
  watches_.InvalidateStreams();
  watches_.EndAll(errors::kUnhealthy.Because(reason), /*leaderless=*/false);
  feeds_.EndAll(errors::kCorrupt.Because(reason));
  incremental_.RedirectAll(reason);
}

// A read finds damage when it verifies a record's checksum.
void Reader::InvalidateStreamsIfDamaged() {
  if (!member_.keys().damage() || invalidated_) return;
  OnCorruption();
  link_.Ask({ReaderQuestion::Kind::kWake});
}
}  // namespace holdfast
