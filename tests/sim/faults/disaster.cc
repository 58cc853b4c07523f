#include "tests/sim/faults/disaster.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/member/restore.h"
#include "tests/sim/checks/history_recorder.h"
#include "tests/sim/member_inspector.h"

namespace holdfast::sim {
namespace {
void Destroy(Cluster& cluster) {
  cluster.network.Heal();
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    Host& host = cluster.host(i);
    host.Kill();
    host.retired = true;
    host.exit.reset();
    host.disk_stuck = host.disk.full = host.disk.syncs_fail = false;
    host.most_sync = 2ms;
    host.options.force_new_cluster = false;
    host.options.max_feature_level = kFeatureLevel;
  }
  cluster.invariants.Forget();
  cluster.scheduler.RunFor(3s);  // No operator is faster than the last frames of the old cluster.
}

// Returns as soon as a member has the new state, before any lease can end.
std::optional<Ledger> AwaitSuccessor(Cluster& cluster, std::int64_t handed_out) {
  Scheduler& scheduler = cluster.scheduler;
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    Host& host = cluster.host(i);
    if (!host.retired && !host.Start())
      scheduler.Violation(host.options.name + " cannot start: " + host.refusal);
  }
  Host* founder = nullptr;
  const auto founded = [&] {
    for (std::size_t i = 0; i < cluster.size(); ++i) {
      Host& host = cluster.host(i);
      if (host.view() && host.cluster_id() == cluster.invariants.cluster_id()) founder = &host;
    }
    return founder != nullptr;
  };
  if (!scheduler.RunUntil(founded, 30s)) {
    scheduler.Violation("no cluster was founded after the disaster");
    return std::nullopt;
  }
  Ledger history;
  history.StartFrom(Raw(founder->store().keys->revision()), KeysOf(*founder), Instant());
  if (history.revision() <= handed_out) {
    scheduler.Violation(fmt::format("revisions come round again: it starts at {}, after {}",
                                    history.revision(), handed_out));
  }
  return history;
}

bool WasNeverRefused(const Version& key, const Workload& old) {
  return std::ranges::none_of(old.operations(), [&](const Operation& op) {
    return op.end == Operation::End::kRefused && !op.request.success().empty() &&
           op.request.success(0).request_put().value() == key.value;
  });
}
}  // namespace

std::optional<Ledger> RestoreFromBackup(Cluster& cluster, const Backup& backup,
                                        const Ledger& source, std::int64_t handed_out) {
  Random& random = cluster.scheduler.random;
  Destroy(cluster);
  cluster.scheduler.Trace(fmt::format("the backup of revision {} is restored", backup.revision));
  const std::size_t size = std::min<std::size_t>(cluster.size(), random.Percent(70) ? 3 : 1);
  const bool everywhere = random.Percent(50);
  const std::size_t holder = random.Below(size);
  std::vector<Founder> founders;
  for (std::size_t i = 0; i < size; ++i)
    founders.push_back({cluster.host(i).options.name, cluster.host(i).options.peer_urls});
  for (std::size_t i = 0; i < size; ++i) {
    Host& host = cluster.host(i);
    host.Wipe();
    host.retired = host.options.existing_cluster = host.options.bootstrap = false;
    host.options.join.clear();
    host.options.initial_cluster = founders;
    if (!everywhere && i != holder) continue;
    FakeDisk folder = backup.folder.Copy();
    const auto seeded = SeedFromBackup(folder, Backup::kName, host.disk, random.Next() | 1,
                                       kRevisionJump, cluster.scheduler.wall_time());
    if (!seeded.ok()) cluster.scheduler.Violation("a restore fails: " + seeded.error().ToString());
  }
  std::optional<Ledger> history = AwaitSuccessor(cluster, handed_out);
  if (history && history->Range({}, history->revision()) != source.Range({}, backup.revision))
    cluster.scheduler.Violation("the restored keys are not those of the backup's revision");
  cluster.scheduler.Count("restore");
  return history;
}

std::optional<std::size_t> ChooseSurvivor(Cluster& cluster) {
  const std::size_t first = cluster.scheduler.random.Below(cluster.size());
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    const std::size_t index = (first + i) % cluster.size();
    Host& host = cluster.host(index);
    if (!cluster.Votes(index) || cluster.InOtherCluster(host) ||
        host.view()->raft.has_lost_entries())
      continue;
    FakeDisk copy = host.disk.Copy();
    if (ExamineDirectory(copy).ok()) return index;
  }
  return std::nullopt;
}

std::optional<Ledger> RecoverFromSurvivor(Cluster& cluster, std::size_t survivor,
                                          const Workload& old) {
  Scheduler& scheduler = cluster.scheduler;
  Host& host = cluster.host(survivor);
  // The flag acts only at a start after one without it, and only on a member that has peers.
  const bool by_flag = !host.options.force_new_cluster &&
                       host.view()->raft.log().membership().members.size() > 1 &&
                       scheduler.random.Percent(50);
  Destroy(cluster);
  const Result<StateSummary> held = ExamineDirectory(host.disk);
  if (!held.ok()) {
    scheduler.Violation("the survivor cannot be read: " + held.error().ToString());
    return std::nullopt;
  }
  scheduler.Trace(fmt::format("the cluster is recovered from m{}", survivor));
  host.retired = false;
  if (by_flag) {
    host.options.force_new_cluster = true;
  } else if (!SeedFromOwnLog(host.disk, scheduler.random.Next() | 1, scheduler.wall_time()).ok()) {
    scheduler.Violation("the recovery fails");
  }
  std::optional<Ledger> history = AwaitSuccessor(cluster, old.ledger().revision());
  if (!history) return std::nullopt;
  // Entries that it did not know to be committed are kept, and may be any that were not refused.
  const std::vector<Version> keys = history->Range({}, history->revision());
  const bool right = held->in_doubt == 0 ? keys == old.ledger().Range({}, Raw(held->revision))
                                         : std::ranges::all_of(keys, [&](const Version& key) {
                                             return WasNeverRefused(key, old);
                                           });
  if (!right) scheduler.Violation("the recovered keys are not those that the survivor held");
  scheduler.Count("recovery");
  return history;
}

void ReturnOldMembers(Cluster& cluster, std::size_t survivor) {
  Scheduler& scheduler = cluster.scheduler;
  Host& successor = cluster.host(survivor);
  if (!successor.view() || cluster.InOtherCluster(successor)) return;
  const peer::BootstrapRecord record = MemberInspector(successor.member()).identity().record;
  const ClusterId old{record.predecessor()};
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    Host& host = cluster.host(i);
    if (!host.retired || host.cluster_id() != old || !host.Start()) continue;
    // One that does not list the survivor has no cause to call at its address.
    if (host.view() && host.view()->raft.membership().Find(MemberId{record.survivor()})) {
      scheduler.RunUntil([&] { return !host.view(); }, 40s);
      if (host.up() && host.cluster_id() == old)
        scheduler.Violation(host.options.name + " stays in the cluster that was given up");
      scheduler.Count("old member gave way");
    }
    host.Kill();
  }
}
}  // namespace holdfast::sim
