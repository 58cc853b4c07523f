#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "conf/units.h"
#include "core/api/node.pb.h"
#include "core/runtime/files/offline.h"
#include "core/runtime/initial_cluster.h"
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
  for (const std::string& warning : summary.warnings) Complain(warning);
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
  return ShowSummary(
      session, session.words[0], summary,
      summary.from_etcd ? "This is a snapshot of etcd, which names no cluster." : "");
}

Outcome Restore(Session& session) {
  const conf::Values& values = session.values;
  RestoreRequest request{session.words[0],
                         values.Text("data-dir"),
                         {},
                         values.Switch("skip-hash-check"),
                         values.List("initial-cluster")};
  if (request.data_dir.empty() && values.Given("name"))
    request.data_dir = values.Text("name") + ".etcd";
  if (request.data_dir.empty())
    return UsageError("--data-dir must name an empty directory to fill");
  if (values.Number("bump-revision") > 0) {
    request.revision_jump = values.Number("bump-revision");
  } else if (values.Switch("mark-compacted")) {
    return UsageError("--mark-compacted needs --bump-revision");
  }
  const auto founders = ParseInitialCluster(request.initial_cluster);
  if (!founders.ok()) return UsageError(founders.error().message);
  if (!founders->empty() && values.Given("name") &&
      std::ranges::count(*founders, values.Text("name"), &Founder::name) == 0) {
    return UsageError("--initial-cluster does not list the --name " + Quoted(values.Text("name")));
  }
  HOLDFAST_ASSIGN(StateSummary summary, RestoreBackup(request));
  if (summary.from_etcd && !request.revision_jump) {
    summary.warnings.emplace_back(
        "revisions go on from the snapshot's. If etcd took writes after it, restore with "
        "--bump-revision instead, so that no client sees a revision twice");
  }
  return ShowSummary(session, request.data_dir, summary,
                     "Restored. Found a new cluster with this directory as one member's; the "
                     "others may start empty.");
}

// A flag of etcd's restore that only the member needs here.
constexpr Setting ForTheMember(std::string_view name) {
  return {name, Kind::kText, "", "Accepted as in etcd. It is the member's own flag that counts."};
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
  {"snapshot status", "FILE", 1, 1, "Check a backup or a snapshot of etcd, and say what it holds.",
   "holdfast snapshot status backup.db", InSession<Inspect>},
  {"snapshot restore", "FILE --data-dir DIR", 1, 1, "Seed a new cluster from a backup or a snapshot of etcd.",
   "holdfast snapshot restore backup.db --data-dir m1.etcd", InSession<Restore>,
   {{"data-dir", Kind::kText, "", "The empty directory to fill.", "DIR"},
    {"bump-revision", Kind::kNumber, "",
     "For a backup, set the revision this far ahead of the clock's microseconds since 2026; a "
     "billion if not given. For a snapshot of etcd, add this to its revision and drop its history.",
     "", "", 0, std::int64_t{1} << 60},
    {"mark-compacted", Kind::kSwitch, "false", "Accepted as in etcd. --bump-revision implies it."},
    {"skip-hash-check", Kind::kSwitch, "false",
     "Take a snapshot of etcd whose checksum is missing or wrong. A copy of member/snap/db has none."},
    {"name", Kind::kText, "", "The member's name. Without --data-dir, NAME.etcd is filled.", "NAME"},
    {"initial-cluster", Kind::kList, "",
     "The members of the new cluster, in place of the member's own --initial-cluster.",
     "NAME=URL,..."},
    ForTheMember("initial-cluster-token"),
    ForTheMember("initial-advertise-peer-urls"),
    ForTheMember("wal-dir"),
    {"initial-memory-map-size", Kind::kText, "", "Accepted as in etcd. Nothing is mapped."}}},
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
