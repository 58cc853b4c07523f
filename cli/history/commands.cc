// history and revert, and the table of this folder's commands.
#include "cli/history/commands.h"

#include <fmt/core.h>

#include "cli/client/moment_flag.h"
#include "cli/common/console.h"
#include "core/api/errors.h"
#include "core/api/history/limits.h"
#include "gateway/common/base64.h"
#include "gateway/history/json.h"
#include "gateway/history/moment.h"

namespace holdfast::cli {
namespace {
constexpr std::int64_t kRowsPerPage = 1000;

// Asks for pages until they hold --limit rows. `rows` gives the rows of a response.
template <typename Response, typename Request, typename Rows>
Result<Response> AskForPages(Session& session, Method method, Request request, Rows rows) {
  const std::int64_t limit = session.values.Number("limit");
  std::optional<Response> all;
  for (std::int64_t count = 0;;) {
    request.set_limit(limit == 0 ? kRowsPerPage : std::min(kRowsPerPage, limit - count));
    HOLDFAST_ASSIGN(Response page, AskPatiently<Response>(session, method, request));
    count += rows(page).size();
    request.set_cursor(page.cursor());
    if (all) {
      for (auto& row : rows(page)) rows(*all).Add(std::move(row));
      all->set_cursor(page.cursor());
    } else {
      all = std::move(page);
    }
    if (request.cursor().empty() || (limit != 0 && count >= limit)) return std::move(*all);
  }
}

// For a command that has found nothing.
void SuggestPrefix(const std::string& key, bool prefix) {
  if (!prefix && key.ends_with('/')) Complain("that is one key: add --prefix for those under it");
}

std::string CallerText(const hf::ListChangesResponse::Change& change) {
  const hf::Author& author = change.author();
  if (change.time() == 0) return "-";
  if (author.token_id() != 0)
    return fmt::format("{} (token {:x})", author.user(), author.token_id());
  if (!author.user().empty()) return author.user();
  return fmt::format("({}{}{})", gateway::AuthorKindName(author),
                     author.address().empty() ? "" : " at ", author.address());
}

Outcome ShowHistory(Session& session) {
  const conf::Values& values = session.values;
  hf::ListChangesRequest request;
  request.set_key(session.words.empty() ? "" : session.words[0]);
  request.set_prefix(values.Switch("prefix"));
  if (request.key().empty() && !request.prefix()) return UsageError("give a KEY, or --prefix");
  request.set_keys_only(values.Switch("keys-only"));
  request.set_serializable(values.Switch("stale"));
  request.set_cursor(gateway::DecodeBase64(values.Text("cursor")).value_or(""));
  if (values.Given("cursor") && request.cursor().empty()) {
    return UsageError("--cursor is not one that an earlier page gave");
  }
  if (request.cursor().empty()) {
    const auto from =
        RevisionFromFlag(session, "from", request.key(), request.prefix(), request.serializable());
    // A time before the history begins asks for all of it.
    if (!from.ok() && from.error() != errors::kCompacted) return from.error();
    request.set_from(from.ok() ? *from : 0);
    HOLDFAST_ASSIGN(
        const std::int64_t to,
        RevisionAtFlag(session, "to", request.key(), request.prefix(), request.serializable()));
    request.set_to(to);
  }
  HOLDFAST_ASSIGN(const auto all, AskForPages<hf::ListChangesResponse>(
                                      session, Method::kListChanges, request,
                                      [](auto& page) -> auto& { return *page.mutable_changes(); }));
  if (all.changes().empty()) SuggestPrefix(request.key(), request.prefix());
  if (session.format == Format::kJson) {
    return session.Show({}, gateway::HistoryJson(all, !request.keys_only()));
  }
  Grid grid{{"REVISION", "TIME", "CALLER", "CHANGE", "KEY", request.keys_only() ? "" : "VALUE"},
            {}};
  for (const hf::ListChangesResponse::Change& change : all.changes()) {
    const mvccpb::KeyValue& kv = change.kv();
    grid.rows.push_back({std::to_string(kv.mod_revision()),
                         change.time() == 0 ? "-" : gateway::TimeText(Duration(change.time())),
                         CallerText(change), kv.version() == 0 ? "delete" : "put", kv.key(),
                         kv.value()});
  }
  HOLDFAST_TRY(session.Show(grid, ""));
  if (!all.cursor().empty()) {
    Complain("there are older changes: add --cursor=" + gateway::CursorText(all.cursor()));
  } else if (all.compact_revision() > request.from()) {
    Complain(fmt::format("changes before revision {} have been compacted", all.compact_revision()));
  }
  return Exit::kOk;
}

std::string CountsText(const hf::RewriteCounts& counts) {
  return fmt::format("{} created, {} updated, {} deleted{}", counts.created(), counts.updated(),
                     counts.deleted(),
                     counts.skipped() == 0
                         ? ""
                         : fmt::format(", {} skipped as their lease has ended", counts.skipped()));
}

Outcome ShowDryRun(Session& session, const hf::RewriteResponse& plan) {
  if (session.format == Format::kJson) return session.Show({}, gateway::RevertJson(plan, true));
  Grid grid{{"CHANGE", "KEY", "NOW", "THEN"}, {}};
  for (const hf::RewriteResponse::Edit& edit : plan.edits()) {
    grid.rows.push_back({gateway::EditKindName(edit), edit.key(), edit.prev_value(), edit.value()});
  }
  HOLDFAST_TRY(session.Show(grid, ""));
  if (!plan.cursor().empty()) Complain("more keys differ: --limit 0 shows all");
  Complain(fmt::format("dry run: {}. To do just this, run it with --to {} --if-revision {}",
                       CountsText(plan.counts()), plan.to(), plan.header().revision()));
  return Exit::kOk;
}

Outcome Revert(Session& session) {
  const conf::Values& values = session.values;
  hf::RewriteRequest request;
  request.set_key(session.words.empty() ? "" : session.words[0]);
  request.set_prefix(values.Switch("prefix") || values.Switch("all"));
  // An unset shell variable must not turn into the whole store.
  if (values.Switch("all") != request.key().empty()) {
    return UsageError("give a key that is not empty, or else --all alone");
  }
  if (values.Given("if-revision") && values.Number("if-revision") < 1) {
    return UsageError("--if-revision takes the revision that a dry run gave");
  }
  HOLDFAST_ASSIGN(const std::int64_t to,
                  RevisionAtFlag(session, "to", request.key(), request.prefix()));
  if (to == 0) return UsageError(fmt::format("give --to: {}", gateway::kMomentForms));
  request.set_to(to);
  request.set_if_revision(values.Number("if-revision"));
  AllowForRewrite(session);
  const bool dry_run = values.Switch("dry-run");
  const Result<hf::RewriteResponse> answer =
      dry_run ? AskForPages<hf::RewriteResponse>(
                    session, Method::kPlanRevert, request,
                    [](auto& page) -> auto& { return *page.mutable_edits(); })
              : session.Ask<hf::RewriteResponse>(Method::kRevert, request);
  if (!answer.ok() && answer.error() == errors::kKeysChanged) {
    Complain(answer.error().ToString());
    return Exit::kConditionFailed;
  }
  HOLDFAST_TRY(answer);
  if (answer->counts().ByteSizeLong() == 0) SuggestPrefix(request.key(), request.prefix());
  if (dry_run) return ShowDryRun(session, *answer);
  return session.Say(fmt::format("{}; now at revision {}", CountsText(answer->counts()),
                                 answer->header().revision()),
                     gateway::RevertJson(*answer, /*dry_run=*/false));
}

constexpr Setting kUnderPrefix{"prefix", Kind::kSwitch, "false",
                               "Take every key that starts with KEY."};
constexpr Setting kAlwaysPrefix{"prefix", Kind::kSwitch, "false",
                                "May be left out: PREFIX is always one."};
constexpr Setting kOwnCopy{"stale", Kind::kSwitch, "false",
                           "Read the member's own copy, which works without a quorum."};
}  // namespace

void AllowForRewrite(Session& session) {
  if (!session.values.Given("command-timeout")) session.client.set_timeout(kRewriteTimeout);
}

// clang-format off
std::vector<Command> HistoryCommands() { return {
  {"history", "KEY", 0, 1, "List changes, the newest first, with their time and who made them.",
   "holdfast history app/db\nholdfast history --prefix app/ --from 1h", InSession<ShowHistory>,
   {kUnderPrefix,
    {"from", Kind::kText, "", "Only from this revision, time or time ago on.", "MOMENT"},
    {"to", Kind::kText, "", "Only up to this revision, time or time ago.", "MOMENT"},
    {"limit", Kind::kNumber, "100", "At most so many changes; 0 for all."},
    {"cursor", Kind::kText, "", "Go on where an earlier page ended.", "CURSOR"},
    {"keys-only", Kind::kSwitch, "false", "Leave out the values."},
    kOwnCopy}},
  {"revert", "KEY", 0, 1, "Put a key or a prefix back as it was, as one new revision.",
   "holdfast revert --prefix app/ --to 10m --dry-run\nholdfast revert app/db --to 2",
   InSession<Revert>,
   {kUnderPrefix,
    {"all", Kind::kSwitch, "false", "Revert every key."},
    {"to", Kind::kText, "", "The revision, time or time ago to go back to. Required.", "MOMENT"},
    {"dry-run", Kind::kSwitch, "false", "Only show what would change."},
    {"limit", Kind::kNumber, "1000", "With --dry-run, show at most so many keys; 0 for all."},
    {"if-revision", Kind::kNumber, "",
     "Only if no key has changed after this revision, which a dry run gives; else exit 4."}}},
  {"export", "[PREFIX]", 0, 1, "Print the keys under a prefix, without it, as a line of JSON each.",
   "holdfast export app/ > app.ndjson", InSession<ExportPrefix>,
   {kAlwaysPrefix,
    {"revision", Kind::kText, "", "As of this revision, time or time ago.", "MOMENT", "rev"},
    kOwnCopy}},
  {"load", "[PREFIX]", 0, 1, "Store the keys of an export under a prefix, as one revision.",
   "holdfast export app/ | holdfast load staging/", InSession<LoadPrefix>,
   {kAlwaysPrefix,
    {"all", Kind::kSwitch, "false", "Store the keys as the file names them, under no prefix."},
    {"file", Kind::kText, "-", "Read this file, and not standard input.", "FILE", "f"}}},
}; }
// clang-format on
}  // namespace holdfast::cli
