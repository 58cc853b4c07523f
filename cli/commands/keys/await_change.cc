#include <fmt/core.h>

#include <limits>

#include "cli/client/moment_flag.h"
#include "cli/client/resuming_watch.h"
#include "cli/commands/keys/keys.h"
#include "cli/commands/txn_text.h"
#include "cli/common/console.h"
#include "core/api/errors.h"

namespace holdfast::cli {
namespace {
// Whether the keys that `count` counts are not as they were at `revision`.
Result<bool> DifferFrom(Session& session, pb::RangeRequest count, std::int64_t revision) {
  pb::RangeRequest newer = count;
  newer.set_count_only(false);
  newer.set_keys_only(true);
  newer.set_min_mod_revision(revision + 1);
  newer.set_limit(1);
  HOLDFAST_ASSIGN(const auto now, session.Ask<pb::RangeResponse>(Method::kRange, newer));
  if (!now.kvs().empty() || now.header().revision() <= revision) return !now.kvs().empty();
  count.set_revision(revision);
  const auto then = session.Ask<pb::RangeResponse>(Method::kRange, count);
  if (!then.ok() && then.error() == errors::kCompacted) return true;
  HOLDFAST_TRY(then);
  return then->count() != now.count();
}
}  // namespace

Result<bool> AwaitChange(Session& session, bool prefix) {
  const conf::Values& values = session.values;
  if (values.Given("wait") && !values.Given("after")) return UsageError("--wait needs --after");
  if (!values.Given("after")) return true;
  if (values.Given("revision")) return UsageError("give --after or --revision, not both");
  const std::string key = session.words.empty() ? "" : session.words[0];
  const Result<std::int64_t> moment =
      RevisionAtFlag(session, "after", key, prefix, values.Switch("stale"));
  if (!moment.ok() && moment.error() != errors::kCompacted) return moment.error();
  const std::int64_t after = moment.ok() ? *moment : 0;
  if (after == 0) return true;

  pb::RangeRequest count;
  Select(count, key, prefix);
  count.set_count_only(true);
  count.set_serializable(values.Switch("stale"));
  HOLDFAST_ASSIGN(const auto now, session.Ask<pb::RangeResponse>(Method::kRange, count));
  // A stale copy may only be behind.
  if (after > (count.serializable() ? std::numeric_limits<std::int64_t>::max() - 1
                                    : now.header().revision())) {
    return errors::kFutureRevision.Because(
        fmt::format("the cluster is at {}", now.header().revision()));
  }

  pb::WatchCreateRequest request;
  Select(request, key, prefix);
  request.set_start_revision(after + 1);
  request.set_fragment(true);
  std::optional<Result<bool>> changed;
  const auto settle = [&](auto outcome) {
    if (!changed) changed.emplace(std::move(outcome));
    session.loop.Stop();
  };
  // What was compacted may have been a change.
  const ResumingWatch watch(
      session, request, [&](const pb::WatchResponse&) { settle(true); },
      [&](const Error& error) { error == errors::kCompacted ? settle(true) : settle(error); });
  Timer limit(session.loop, [&] { settle(false); });
  if (values.Given("wait")) limit.Set(Now() + values.Time("wait"));
  while (!changed) session.loop.Run();
  if (!changed->ok() || **changed) return *changed;
  // The watch may still be reading the history, or looking for a member.
  HOLDFAST_ASSIGN(const bool differ, DifferFrom(session, count, after));
  if (!differ) Complain(fmt::format("nothing has changed after revision {}", after));
  return differ;
}
}  // namespace holdfast::cli
