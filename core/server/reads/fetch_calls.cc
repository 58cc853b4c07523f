#include "core/server/reads/fetch_calls.h"

#include "core/api/errors.h"
#include "core/api/feed.pb.h"
#include "core/api/parse.h"
#include "core/feed/protocol.h"
#include "core/state/mvcc/work_counter.h"
#include "core/watch/watch_permit.h"

namespace holdfast {
namespace {
using holdfastpb::FetchResponse;

// A page ends at the first key or change beyond these.
constexpr std::size_t kPageBytes = 256 << 10;
constexpr std::size_t kPageChanges = 2048;
constexpr std::uint64_t kFetchWorkPerTurn = 4096;

void AppendKeys(const MvccView& keys, const KeyRange& range, std::string& out) {
  keys.store().Scan(range, keys.revision(), [&](const Record& record) {
    if (out.size() >= kPageBytes) {
      wire::AppendNumber(out, FetchResponse::kMoreFieldNumber, true);
      return false;
    }
    feed::AppendChange(out, FetchResponse::kChangesFieldNumber, record, nullptr);
    return true;
  });
}

// Fails with errors::kDeletionUnfinished if the page must wait.
Status AppendHistory(const MvccView& keys, const KeyRange& range,
                     const holdfastpb::FetchRequest& request, std::string& out) {
  HistoryCursor next{Revision(request.from()), request.after()};
  const Revision compacted = keys.compact_revisions().Highest(range);
  if (next.revision < compacted) {
    wire::AppendNumber(out, FetchResponse::kCompactedRevisionFieldNumber, Raw(compacted));
    return {};
  }
  std::vector<Change> changes;
  for (bool more = next.revision <= keys.revision(); more;) {
    std::int64_t budget = 0;
    const auto read = keys.Read({&range, 1}, next, kPageChanges, changes, budget);
    if (!read) return errors::kUnhealthy;
    if (*read == next) return errors::kDeletionUnfinished;
    next = *read;
    more = !next.after.empty() && !request.takes_parts();
  }
  if (next.revision >= Revision(request.until())) next = {Revision(request.until())};
  for (const auto [record, previous] : changes) {
    const Revision revision = record->mod_revision();
    if (revision >= Revision(request.until())) break;
    feed::AppendChange(out, FetchResponse::kChangesFieldNumber, *record,
                       request.previous() && revision > compacted ? previous : nullptr);
  }
  wire::AppendNumber(out, FetchResponse::kNextFieldNumber, Raw(next.revision));
  if (!next.after.empty()) wire::AppendBytes(out, FetchResponse::kAfterFieldNumber, next.after);
  return {};
}

Result<std::string> Fetch(const ReaderView& member, const Request& call) {
  const Result<IdentityPtr> who = member.RightsOf(*call.caller);
  HOLDFAST_TRY(who);
  holdfastpb::FetchRequest request;
  HOLDFAST_TRY(ParseMessage(call.bytes(), request));
  const KeyRange range = feed::FromWire(request.range());
  const std::string_view after = request.after();
  if (range.empty() || request.from() < 0 || request.until() < request.from() ||
      !(after.empty() || range.Contains(after.substr(0, after.size() - 1)))) {
    return errors::kBadArgument.Because("a fetch needs a range of keys and one of revisions");
  }
  HOLDFAST_TRY(CheckRead(**who, range));
  const MvccView& keys = member.version.keys;
  std::string answer;
  wire::AppendHeader(answer, member.Header());
  if (request.from() != 0) {
    HOLDFAST_TRY(AppendHistory(keys, range, request, answer));
    return answer;
  }
  // A page must end at a key that exists, however many deleted ones come first.
  if (keys.store().Deleting(range, keys.revision())) return errors::kDeletionUnfinished;
  HOLDFAST_TRY(member.usage->fetches.Charge(**who, member.now));
  AppendKeys(keys, range, answer);
  return answer;
}
}  // namespace

void FetchCalls::Serve(const CallPtr& call) {
  member_.Identify(call->info().credentials, call, [this, call](Result<CallerPtr> caller) {
    HOLDFAST_TRY_OR_FINISH(call, caller);
    member_.meter.Attribute(*call, *(*caller)->identity);
    if (ready_.size() + blocked_.size() >= kMaxWaiting)
      return call->Finish(errors::kTooManyRequests);
    ready_.push_back({call, std::move(*caller)});
    member_.Wake();
  });
}

void FetchCalls::OnDeletionFinished() {
  for (Request& request : std::exchange(blocked_, {})) ready_.push_back(std::move(request));
}

bool FetchCalls::Turn() {
  constexpr std::size_t kLeastWork = 16;
  const std::uint64_t limit = WorkCounter::count() + kFetchWorkPerTurn;
  while (!ready_.empty() && WorkCounter::count() < limit) {
    Request request = std::move(ready_.front());
    ready_.pop_front();
    WorkCounter::Add(kLeastWork);
    const CallPtr call = request.call;
    member_.meter.TimeSlice(*call, [&] { Answer(std::move(request)); });
  }
  return !ready_.empty();
}

void FetchCalls::Answer(Request request) {
  Call& call = *request.call;
  if (call.done() || member_.RedirectIfUnable(call)) return;
  const Result<std::string> page = Fetch(member_, request);
  if (member_.RedirectIfUnable(call)) return;
  if (page.ok()) return call.Reply(*page);
  if (page.error() != errors::kDeletionUnfinished) return call.Finish(page.error());
  blocked_.push_back(std::move(request));
}
}  // namespace holdfast
