#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/server/handlers/history/calls.h"
#include "core/state/apply/rewrite_plan.h"

namespace holdfast {
namespace {
// How far a client's clock, or another member's, may be ahead of this one's.
constexpr Duration kClockTolerance = 1min;

// Members have freed different stamps, but none of a revision at which the range can be read and
// has changed. So the revisions that they find give the same keys.
Result<Revision> RevisionAt(const MvccStore& keys, const KeyRange& range, Duration time,
                            Duration now) {
  const Duration latest = keys.summary().time;
  if (time > std::max(now, latest) + kClockTolerance) {
    return errors::kFutureRevision.Because("that time is in the future; check its zone");
  }
  if (latest != Duration() && time >= latest) return keys.revision();
  const auto [until, after] = keys.stamps().Around(time);
  if (after && after->time > now + kClockTolerance) {
    return errors::kNotCapable.Because(
        fmt::format("the times from revision {} on are ahead of this member's clock, so a "
                    "member's clock is or was wrong; give a revision",
                    Raw(after->revision)));
  }
  const Revision compacted = keys.compact_revisions().Highest(range);
  // Revision 1 is the empty store, and so holds for all time before the next.
  const bool empty_then = !until && (after ? after->revision - 1 : keys.revision()) == Revision(1);
  const Revision found =
      std::max(until ? until->revision : Revision(empty_then ? 1 : 0), keys.marks().Until(time));
  if (found > Revision() && found >= compacted) return found;
  return errors::kCompacted.Because(
      "the history of these keys does not go back to that time, or has no times that early");
}

void AnswerRevisionAt(const LocalMember& member, const Request& request,
                      const holdfastpb::RevisionAtRequest& at) {
  const Duration now = member.env.wall_time();
  const Duration time = at.ago() ? now - Duration(at.time()) : Duration(at.time());
  const Result<Revision> revision =
      RevisionAt(member.keys(), LocateKeys(request.who(), at.key(), at.prefix()), time, now);
  HOLDFAST_TRY_OR_FINISH(request.call, revision);
  holdfastpb::RevisionAtResponse response;
  response.set_revision(Raw(*revision));
  member.Reply(*request.call, response.SerializeAsString());
}
}  // namespace

void ServeRevisionAt(HandlerContext& context, Request request) {
  holdfastpb::RevisionAtRequest at;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), at));
  if (at.ago() && at.time() < 0) return request.call->Finish(errors::kFutureRevision);
  if (at.serializable()) return AnswerRevisionAt(context.member, request, at);
  context.authorizer.AfterReadIndex(std::move(request), [&context, at](const Request& ready) {
    AnswerRevisionAt(context.member, ready, at);
  });
}
}  // namespace holdfast
