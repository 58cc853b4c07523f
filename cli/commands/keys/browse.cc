#include <algorithm>

#include "cli/commands/keys/keys.h"
#include "core/api/key_range.h"
#include "gateway/rpc/requests.h"

namespace holdfast::cli {
namespace {
constexpr std::int64_t kPageNames = 1000;

// Reads in pages, all at the revision of the first. The answer has the first key of each folder.
Result<pb::RangeResponse> ReadLevel(Session& session, pb::RangeRequest request,
                                    const std::string& prefix, std::int64_t limit) {
  pb::RangeResponse level;
  for (bool more = true; more; more = level.more() && level.kvs_size() != limit) {
    request.set_limit(limit == 0 ? kPageNames : std::min(kPageNames, limit - level.kvs_size()));
    HOLDFAST_ASSIGN(auto page, session.Ask<pb::RangeResponse>(Method::kRange, request));
    if (request.revision() == 0) request.set_revision(page.header().revision());
    std::optional<std::string> next = request.key();
    for (mvccpb::KeyValue& found : *page.mutable_kvs()) {
      if (!next || found.key() < *next) continue;  // etcd sends whole folders.
      next = gateway::KeyAfter(found.key(), prefix, request.separator());
      level.add_kvs()->Swap(&found);
    }
    level.set_more(page.more() && next && *next != request.key());
    if (next) request.set_key(*next);
  }
  level.mutable_header()->set_revision(request.revision());
  return level;
}

Outcome CountKeys(Session& session, pb::RangeRequest request) {
  request.set_count_only(true);
  HOLDFAST_ASSIGN(auto counted, session.Ask<pb::RangeResponse>(Method::kRange, request));
  if (request.revision() != 0) counted.mutable_header()->set_revision(request.revision());
  return session.Say(std::to_string(counted.count()), gateway::ListJson(counted));
}
}  // namespace

Outcome Browse(Session& session, pb::RangeRequest request) {
  if (session.values.Switch("count")) return CountKeys(session, std::move(request));
  const std::string prefix = session.words.empty() ? "" : session.words[0];
  const std::string separator = session.values.Text("separator");
  gateway::SetLevel(request, prefix, separator);
  HOLDFAST_ASSIGN(const auto level,
                  ReadLevel(session, request, prefix, session.values.Number("limit")));
  if (session.format == Format::kJson) {
    return session.Show({}, gateway::ListJson(level, /*with_values=*/false, prefix, separator));
  }
  Grid grid{{"KEY"}, {}};
  for (const mvccpb::KeyValue& found : level.kvs()) {
    const std::string_view folder = FolderOf(found.key(), prefix.size(), separator);
    grid.rows.push_back({folder.empty() ? found.key() : std::string(folder)});
  }
  return session.Show(grid, "");
}
}  // namespace holdfast::cli
