#include <fmt/core.h>
#include <unistd.h>

#include "cli/client/moment_flag.h"
#include "cli/common/console.h"
#include "cli/history/commands.h"
#include "core/api/history/limits.h"
#include "core/api/key_range.h"
#include "gateway/history/json.h"
#include "gateway/history/load_reader.h"
#include "gateway/http/problem.h"
#include "gateway/rpc/requests.h"

namespace holdfast::cli {
namespace {
constexpr std::size_t kExportPageBytes = 4 << 20;
constexpr std::int64_t kMostExportPageKeys = 4096;
// Well below any --max-request-bytes that is in use.
constexpr std::size_t kStepBytes = 64 << 10;

pb::RangeRequest KeysUnder(const std::string& prefix) {
  const KeyRange range = KeyRange::WithPrefix(prefix);
  return gateway::ForKeys(range.WireKey(), range.WireEnd());
}

// Stages a file's keys as it is read, and then has them written.
class Loader {
 public:
  Loader(Session& session, const std::string& prefix)
      : session_(session), prefix_(prefix), reader_(prefix, kStepBytes, kMaxLoadBytes) {}

  Result<hf::RewriteResponse> Run(const std::string& path) {
    HOLDFAST_TRY(ReadInputInBlocks(path, [this](std::string_view block) -> Status {
      HOLDFAST_TRY(reader_.Add(block));
      return Stage();
    }));
    HOLDFAST_TRY(reader_.Finish());
    HOLDFAST_TRY(Stage());
    if (reader_.keys() == 0) return NothingWritten();
    hf::RewriteRequest request;
    request.set_key(prefix_);
    request.set_prefix(true);
    request.set_load(id_);
    AllowForRewrite(session_);
    return AskPatiently<hf::RewriteResponse>(session_, Method::kLoad, request);
  }

  // If this fails, the cluster drops the staged keys after a while.
  void Abandon() {
    hf::StageLoadRequest request;
    request.set_prefix(prefix_);
    request.set_load(id_);
    request.set_abandon(true);
    session_.client.set_timeout(session_.options.timeout);
    if (id_ != 0)
      static_cast<void>(AskPatiently<hf::StageLoadResponse>(session_, Method::kStageLoad, request));
  }

  [[nodiscard]] const gateway::LoadReader& reader() const { return reader_; }

 private:
  Status Stage() {
    for (auto& steps = reader_.steps(); !steps.empty(); steps.pop_front()) {
      hf::StageLoadRequest& step = steps.front();
      step.set_load(id_);
      const auto staged = AskPatiently<hf::StageLoadResponse>(session_, Method::kStageLoad, step);
      if (!staged.ok()) {
        return gateway::StepError(staged.error(), step.lines(0).number(), step.lines_size());
      }
      id_ = staged->load();
    }
    return {};
  }

  Result<hf::RewriteResponse> NothingWritten() {
    pb::RangeRequest request = KeysUnder(prefix_);
    request.set_count_only(true);
    HOLDFAST_ASSIGN(const auto read, session_.Ask<pb::RangeResponse>(Method::kRange, request));
    hf::RewriteResponse nothing;
    *nothing.mutable_header() = read.header();
    return nothing;
  }

  Session& session_;
  const std::string prefix_;
  gateway::LoadReader reader_;
  std::uint64_t id_ = 0;
};
}  // namespace

// Pages begin small and follow the size of the values, so that large ones take little memory.
Outcome ExportPrefix(Session& session) {
  const std::string prefix = session.words.empty() ? "" : session.words[0];
  pb::RangeRequest request = KeysUnder(prefix);
  request.set_serializable(session.values.Switch("stale"));
  HOLDFAST_ASSIGN(const std::int64_t revision,
                  RevisionAtFlag(session, "revision", prefix,
                                 /*prefix=*/true, request.serializable()));
  request.set_revision(revision);
  request.set_limit(16);
  for (bool begun = false;; begun = true) {
    const auto read = AskPatiently<pb::RangeResponse>(session, Method::kRange, request);
    // As over HTTP. A load would otherwise take the lines so far for the whole export.
    if (!read.ok() && begun)
      HOLDFAST_TRY(Print("{" + gateway::Problem(read.error()).Members() + "}\n"));
    HOLDFAST_TRY(read);
    const pb::RangeResponse& page = *read;
    std::string lines;
    for (const mvccpb::KeyValue& kv : page.kvs()) gateway::AppendExportLine(lines, kv, prefix);
    HOLDFAST_TRY(Print(lines));
    if (!page.more() || page.kvs().empty()) return Exit::kOk;
    if (request.revision() == 0) request.set_revision(page.header().revision());
    request.set_key(page.kvs().rbegin()->key() + '\0');
    const auto fit =
        static_cast<std::int64_t>(kExportPageBytes) * page.kvs_size() / std::ssize(lines);
    request.set_limit(
        std::clamp<std::int64_t>(fit, 1, std::min(4 * request.limit(), kMostExportPageKeys)));
  }
}

Outcome LoadPrefix(Session& session) {
  // An unset shell variable must not scatter the keys over the whole store.
  const std::string prefix = session.words.empty() ? "" : session.words[0];
  if (session.values.Switch("all") != prefix.empty()) {
    return UsageError("give a PREFIX that is not empty, or else --all alone");
  }
  if (!session.values.Given("file") && isatty(STDIN_FILENO) == 1) {
    return UsageError("give --file, or a pipe to read from");
  }
  Loader loader(session, prefix);
  const Result<hf::RewriteResponse> written = loader.Run(session.values.Text("file"));
  if (!written.ok()) {
    loader.Abandon();
    return written.error();
  }
  const gateway::LoadReader& read = loader.reader();
  const hf::RewriteCounts& counts = written->counts();
  if (read.leased_keys() > 0 && session.format != Format::kJson) {
    Complain(
        fmt::format("{} lines named a lease, which a load does not restore", read.leased_keys()));
  }
  return session.Say(
      fmt::format("{} created, {} updated, {} unchanged; now at revision {}", counts.created(),
                  counts.updated(), read.keys() - counts.created() - counts.updated(),
                  written->header().revision()),
      gateway::LoadJson(*written, read.keys(), read.leased_keys()));
}
}  // namespace holdfast::cli
