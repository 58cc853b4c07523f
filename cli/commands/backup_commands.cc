#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "cli/commands/commands.h"
#include "cli/commands/snapshot_download.h"
#include "cli/common/console.h"
#include "conf/units.h"
#include "core/api/node.pb.h"
#include "core/runtime/offline.h"
#include "gateway/text.h"

namespace holdfast::cli {
namespace {
using conf::Kind;
using conf::Setting;

// `place` is the file or the directory, and `note` is for a person.
Outcome ShowHoldings(Session& session, const std::string& place, const StateSummary& holdings,
                     const std::string& note = "") {
  const Grid grid{{},
                  {{"path", place},
                   {"cluster", Hex(Raw(holdings.cluster))},
                   {"revision", std::to_string(Raw(holdings.revision))},
                   {"keys", std::to_string(holdings.keys)},
                   {"state", conf::FormatBytes(static_cast<std::int64_t>(holdings.state_bytes))},
                   {"digest", Hex(holdings.digest)},
                   {"members", absl::StrJoin(holdings.members, ",")}}};
  std::string path;
  gateway::AppendJsonString(path, place);
  HOLDFAST_TRY(session.Show(
      grid, fmt::format(R"({{"path":{},"cluster_id":"{}","revision":{},"keys":{},)"
                        R"("state_bytes":{},"digest":"{}","in_doubt":{}}})",
                        path, Hex(Raw(holdings.cluster)), Raw(holdings.revision), holdings.keys,
                        holdings.state_bytes, Hex(holdings.digest), holdings.in_doubt)));
  if (!note.empty()) PrintToStderr(note + "\n");
  return Exit::kOk;
}

Outcome Save(Session& session) {
  const auto size = DownloadSnapshot(session, session.words[0]);
  HOLDFAST_TRY(size);
  return session.Say(fmt::format("Saved {} in {}", conf::FormatBytes(*size), session.words[0]),
                     fmt::format(R"({{"bytes":{}}})", *size));
}

Outcome Inspect(Session& session) {
  const auto holdings = InspectBackup(session.words[0]);
  HOLDFAST_TRY(holdings);
  return ShowHoldings(session, session.words[0], *holdings);
}

Outcome Restore(Session& session) {
  const std::string folder = session.values.Text("data-dir");
  if (folder.empty()) return UsageError("--data-dir must name an empty directory to fill");
  const auto holdings =
      RestoreBackup(session.words[0], folder, session.values.Number("bump-revision"));
  HOLDFAST_TRY(holdings);
  return ShowHoldings(session, folder, *holdings,
                      "Restored. Found a new cluster with this directory as one member's; the "
                      "others may start empty.");
}

Outcome NameBestSurvivor(Session& session) {
  std::optional<holdfastpb::DescribeResponse> best;
  const auto end = [](const auto& view) {
    return std::pair(view.last_log_term(), view.last_log_index());
  };
  for (const Url& url : session.options.endpoints) {
    client::ClientOptions options = session.options;
    options.endpoints = {url};
    const auto answer = client::Client(session.loop, options).Ask(Method::kDescribe, "");
    if (!answer.ok()) {
      Complain(answer.error().ToString());
      continue;
    }
    holdfastpb::DescribeResponse view;
    HOLDFAST_TRY(ParseMessage(*answer, view));
    if (view.leader() != 0) {
      return Error(Code::kFailedPrecondition, "the cluster has a leader, so it needs no recovery");
    }
    if (!best || end(view) > end(*best)) best = view;
  }
  if (!best) return Error(Code::kUnavailable, "no survivor answered; give their --data-dir");
  std::string name;
  gateway::AppendJsonString(name, best->name());
  return session.Say(
      fmt::format("{} holds the most. Stop every survivor, and run `holdfast recover "
                  "--data-dir DIR` on its directory.",
                  best->name()),
      fmt::format(R"({{"best":{}}})", name));
}

Outcome Recover(Session& session) {
  const std::vector<std::string> folders = session.values.List("data-dir");
  if (folders.empty()) return NameBestSurvivor(session);
  std::vector<StateSummary> found;
  for (const std::string& folder : folders) {
    auto holdings = InspectDirectory(folder);
    HOLDFAST_TRY(holdings);
    if (!found.empty() && holdings->cluster != found[0].cluster) {
      return UsageError(
          fmt::format("{} and {} are of different clusters", Quoted(folders[0]), Quoted(folder)));
    }
    found.push_back(std::move(*holdings));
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
    return ShowHoldings(session, folder, *best,
                        "Nothing was changed. If recovered from this one:\n" + risk);
  }
  const auto seed = RecoverDirectory(folder);
  HOLDFAST_TRY(seed);
  return ShowHoldings(session, folder, *seed,
                      risk +
                          "\nIts next start founds a cluster of one, which turns the old members "
                          "away. Add new ones with empty directories.");
}

constexpr auto kRestoreOptions = std::to_array<Setting>({
    {"data-dir", Kind::kText, "", "The empty directory to fill.", "DIR"},
    {"bump-revision", Kind::kNumber, "1000000000",
     "Set the revision this far ahead of the clock's microseconds since 2026. It always moves "
     "forward.",
     "", "", 1, std::int64_t{1} << 60},
});
constexpr auto kRecoverOptions = std::to_array<Setting>({
    {"data-dir", Kind::kTexts, "",
     "A stopped survivor's directory; of several, the best is taken. Without one, it asks the "
     "--endpoints and names the best.",
     "DIR"},
    {"dry-run", Kind::kSwitch, "false", "Only say what would be kept and lost."},
});

constexpr auto kBackupCommands = std::to_array<Command>({
    {"snapshot save", "FILE", 1, 1, "Save a backup of the cluster.",
     "holdfast snapshot save backup.db", InSession<Save>},
    {"snapshot status", "FILE", 1, 1, "Check a backup, and say what it holds.",
     "holdfast snapshot status backup.db", InSession<Inspect>},
    {"snapshot restore", "FILE --data-dir DIR", 1, 1, "Seed a new cluster from a backup.",
     "holdfast snapshot restore backup.db --data-dir m1.etcd", InSession<Restore>, kRestoreOptions},
    {"recover", "", 0, 0, "Rebuild a cluster that has lost its majority for good.",
     "holdfast recover --endpoints m1:2379,m2:2379\nholdfast recover --data-dir m1.etcd",
     InSession<Recover>, kRecoverOptions},
});
}  // namespace

std::span<const Command> BackupCommands() { return kBackupCommands; }
}  // namespace holdfast::cli
