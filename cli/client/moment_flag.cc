#include "cli/client/moment_flag.h"

#include <fmt/core.h>

#include "core/base/logger.h"
#include "gateway/history/moment.h"

namespace holdfast::cli {
namespace {
Result<std::int64_t> ResolveMoment(Session& session, const std::string& flag,
                                   const std::string& key, bool prefix, bool stale, bool from) {
  const std::string text = session.values.Text(flag);
  if (!session.values.Given(flag) || text == "0") return std::int64_t{0};
  const std::optional<gateway::Moment> moment = gateway::Moment::Parse(text);
  if (!moment) {
    return UsageError(
        fmt::format("--{} takes {}, not {}", flag, gateway::kMomentForms, Quoted(text)));
  }
  if (moment->revision != 0) return moment->revision;
  hf::RevisionAtRequest request = moment->Question(key, prefix, /*before=*/from);
  request.set_serializable(stale);
  HOLDFAST_ASSIGN(const auto at, session.Ask<hf::RevisionAtResponse>(Method::kRevisionAt, request));
  return at.revision() + (from ? 1 : 0);
}
}  // namespace

Result<std::int64_t> RevisionAtFlag(Session& session, const std::string& flag,
                                    const std::string& key, bool prefix, bool stale) {
  return ResolveMoment(session, flag, key, prefix, stale, /*from=*/false);
}

Result<std::int64_t> RevisionFromFlag(Session& session, const std::string& flag,
                                      const std::string& key, bool prefix, bool stale) {
  return ResolveMoment(session, flag, key, prefix, stale, /*from=*/true);
}
}  // namespace holdfast::cli
