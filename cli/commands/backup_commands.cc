#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "conf/units.h"
#include "core/api/node.pb.h"
#include "core/runtime/offline.h"
#include "gateway/text.h"

namespace holdfast::cli {
namespace {
// `place` is the file or the directory, and `note` is for a person.
Outcome ShowSummary(Session& session, const std::string& place, const StateSummary& summary,
                    const std::string& note = "") {
  const Grid grid{{},
                  {{"path", place},
                   {"cluster", Hex(Raw(summary.cluster))},
                   {"revision", std::to_string(Raw(summary.revision))},
                   {"keys", std::to_string(summary.keys)},
                   {"state", conf::FormatBytes(static_cast<std::int64_t>(summary.state_bytes))},
                   {"digest", Hex(summary.digest)},
                   {"members", absl::StrJoin(summary.members, ",")}}};
  HOLDFAST_TRY(session.Show(
      grid, fmt::format(R"({{"path":{},"cluster_id":"{}","revision":{},"keys":{},)"
                        R"("state_bytes":{},"digest":"{}","in_doubt":{}}})",
                        JsonString(place), Hex(Raw(summary.cluster)), Raw(summary.revision),
                        summary.keys, summary.state_bytes, Hex(summary.digest), summary.in_doubt)));
  if (!note.empty()) PrintToStderr(note + "\n");
  return Exit::kOk;
}

Outcome Save(Session& session) {
  HOLDFAST_ASSIGN(const auto size, DownloadSnapshot(session, session.words[0]));
  return session.Say(fmt::format("Saved {} in {}", conf::FormatBytes(size), session.words[0]),
                     fmt::format(R"({{"bytes":{}}})", size));
}

Outcome Inspect(Session& session) {
  HOLDFAST_ASSIGN(const auto summary, InspectBackup(session.words[0]));
  return ShowSummary(session, session.words[0], summary);
}

Outcome Restore(Session& session) {
  const std::string folder = session.values.Text("data-dir");
  if (folder.empty()) return UsageError("--data-dir must name an empty directory to fill");
  const auto summary =
      RestoreBackup(session.words[0], folder, session.values.Number("bump-revision"));
  HOLDFAST_TRY(summary);
  return ShowSummary(session, folder, *summary,
                     "Restored. Found a new cluster with this directory as one member's; the "
                     "others may start empty.");
}

Outcome NameBestSurvivor(Session& session) {
  std::optional<hf::DescribeResponse> best;
  const auto end = [](const auto& view) {
    return std::pair(view.last_log_term(), view.last_log_index());
  };
  for (const Url& url : session.options.endpoints) {
    client::ClientOptions options = session.options;
    options.endpoints = {url};
    const auto view = Parsed<hf::DescribeResponse>(
        client::Client(session.loop, options).Ask(Method::kDescribe, ""));
    if (!view.ok()) {
      Complain(view.error().ToString());
      continue;
    }
    if (view->leader() != 0) {
      return Error(Code::kFailedPrecondition, "the cluster has a leader, so it needs no recovery");
    }
    if (!best || end(*view) > end(*best)) best = *view;
  }
  if (!best) return Error(Code::kUnavailable, "no survivor answered; give their --data-dir");
  return session.Say(
      fmt::format("{} holds the most. Stop every survivor, and run `holdfast recover "
                  "--data-dir DIR` on its directory.",
                  best->name()),
      fmt::format(R"({{"best":{}}})", JsonString(best->name())));
}

Outcome Recover(Session& session) {
  const std::vector<std::string> folders = session.values.List("data-dir");
  if (folders.empty()) return NameBestSurvivor(session);
  std::vector<StateSummary> found;
  for (const std::string& folder : folders) {
    HOLDFAST_ASSIGN(auto summary, InspectDirectory(folder));
    if (!found.empty() && summary.cluster != found[0].cluster) {
      return UsageError(
          fmt::format("{} and {} are of different clusters", Quoted(folders[0]), Quoted(folder)));
    }
    found.push_back(std::move(summary));
  }
  const auto best =
      std::max_element(found.begin(), found.end(),
                       [](const StateSummary& a, const StateSummary& b) { return a.end < b.end; });
  const std::string& folder = folders[static_cast<std::size_t>(best - found.begin())];
  const std::string risk = fmt::format(
      "Writes after revision {} that only the lost members held are lost. {} entries that it did "
      "not know to be committed are kept.",
      Raw(best->revision), best->in_doubt);
  if (session.values.Switch("dry-run")) {
    return ShowSummary(session, folder, *best,
                       "Nothing was changed. If recovered from this one:\n" + risk);
  }
  HOLDFAST_ASSIGN(const auto seed, RecoverDirectory(folder));
  return ShowSummary(session, folder, seed,
                     risk +
                         "\nIts next start founds a cluster of one, which turns the old members "
                         "away. Add new ones with empty directories.");
}
}  // namespace

// clang-format off
std::vector<Command> BackupCommands() { return {
  {"snapshot save", "FILE", 1, 1, "Save a backup of the cluster.",
   "holdfast snapshot save backup.db", InSession<Save>},
  {"snapshot status", "FILE", 1, 1, "Check a backup, and say what it holds.",
   "holdfast snapshot status backup.db", InSession<Inspect>},
  {"snapshot restore", "FILE --data-dir DIR", 1, 1, "Seed a new cluster from a backup.",
   "holdfast snapshot restore backup.db --data-dir m1.etcd", InSession<Restore>,
   {{"data-dir", Kind::kText, "", "The empty directory to fill.", "DIR"},
    {"bump-revision", Kind::kNumber, "1000000000",
     "Set the revision this far ahead of the clock's microseconds since 2026. It always moves "
     "forward.",
     "", "", 1, std::int64_t{1} << 60}}},
  {"recover", "", 0, 0, "Rebuild a cluster that has lost its majority for good.",
   "holdfast recover --endpoints m1:2379,m2:2379\nholdfast recover --data-dir m1.etcd",
   InSession<Recover>,
   {{"data-dir", Kind::kTexts, "",
     "A stopped survivor's directory; of several, the best is taken. Without one, it asks the "
     "--endpoints and names the best.",
     "DIR"},
    {"dry-run", Kind::kSwitch, "false", "Only say what would be kept and lost."}}},
}; }
// clang-format on
}  // namespace holdfast::cli
