#include "core/member/recovery.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/disk/files.h"
#include "core/disk/snapshot_file.h"
#include "core/member/profile.h"

namespace holdfast {
namespace {
Result<Membership> DecodeMembership(std::string_view bytes, std::string_view file) {
  std::optional<Membership> membership = Membership::Decode(bytes);
  if (!membership) return disk::Damage(file, "its list of members cannot be read");
  return std::move(*membership);
}

Status LoadSnapshot(const World& world, const disk::Identity& identity, const std::string& name,
                    Machine& machine, Recovery& recovery) {
  std::unique_ptr<StateLoader> loader = machine.Load();
  const auto info = disk::ReadSnapshot(world.files, name,
                                       [&](std::string_view chunk) { return loader->Add(chunk); });
  HOLDFAST_TRY(info);
  if (info->head.cluster != identity.cluster) {
    return Error(Code::kFailedPrecondition, name + " belongs to another cluster");
  }
  HOLDFAST_TRY(loader->Finish());
  auto membership = DecodeMembership(info->head.membership, name);
  HOLDFAST_TRY(membership);
  recovery.raft.base = {info->head.mark, info->head.clock, std::move(*membership)};
  recovery.snapshot_bytes = info->size;
  recovery.state = std::move(loader);
  return {};
}

// As in etcd, the --initial-* flags may be out of date. But flags that plainly describe some other
// cluster mean that the wrong directory was given.
Status CheckOwnership(const MemberOptions& options, const disk::Identity& identity,
                      const Membership& founders, const Membership& current) {
  const auto foreign = [&](std::string_view why) {
    return Error(Code::kFailedPrecondition,
                 fmt::format("it belongs to another cluster ({:x}): {}. Give this member its own "
                             "directory, or an empty one",
                             Raw(identity.cluster), why));
  };
  if (options.initial_cluster_token != identity.token &&
      options.initial_cluster_token != MemberOptions().initial_cluster_token) {
    return foreign("it was made with a different --initial-cluster-token");
  }
  bool any_other = false;
  for (const Founder& founder : options.initial_cluster) {
    if (founder.name == options.name) continue;
    if (FindByUrls(founders, founder.peer_urls) != nullptr ||
        FindByUrls(current, founder.peer_urls) != nullptr)
      return {};
    any_other = true;
  }
  // After removals, the members that the flags name may all have come and gone.
  if (!any_other || (options.existing_cluster && !current.removed.empty())) return {};
  return foreign("it knows none of the other members in --initial-cluster");
}

bool HasOtherVoters(const Membership& membership, MemberId self) {
  return membership.voters() > (membership.IsVoter(self) ? 1 : 0);
}
}  // namespace

Result<Recovery> Recover(const MemberOptions& options, const World& world,
                         const disk::Identity& identity, Machine& machine) {
  disk::FileSystem& files = world.files;
  const auto founders = DecodeMembership(identity.founders, "identity");
  HOLDFAST_TRY(founders);
  Recovery recovery;
  recovery.raft.base.membership = *founders;

  const auto snapshots = disk::ListNumbered(files, disk::kSnapshotPrefix);
  HOLDFAST_TRY(snapshots);
  std::optional<Error> damage;
  if (!snapshots->empty()) {
    const std::string name = disk::NumberedName(disk::kSnapshotPrefix, snapshots->back());
    if (const Status loaded = LoadSnapshot(world, identity, name, machine, recovery);
        !loaded.ok()) {
      if (loaded.error().code != Code::kDataLoss) return loaded.error();
      damage = loaded.error();
    }
  }
  const bool snapshot_damaged = damage.has_value();
  const LogMark base = recovery.raft.base.mark;
  recovery.log = std::make_unique<disk::LogFile>(files, identity.directory, options.segment_bytes);
  auto contents = recovery.log->Open(base);
  HOLDFAST_TRY(contents);

  Membership latest = recovery.raft.base.membership;
  if (const auto& entry = contents->last_membership; entry && entry->index > base.index) {
    auto decoded = DecodeMembership(entry->data.view(), "the log");
    HOLDFAST_TRY(decoded);
    latest = std::move(*decoded);
  }
  HOLDFAST_TRY(CheckOwnership(options, identity, *founders, latest));

  if (!damage) damage = contents->damage;
  if (damage) {
    // A lone founder whose snapshot is unreadable may have gained peers that only the flags tell
    // of.
    const bool peers = HasOtherVoters(latest, identity.member) ||
                       (snapshot_damaged && options.initial_cluster.size() > 1);
    if (contents->damage && !peers) {
      return Error(Code::kDataLoss, damage->message +
                                        ". No other member has a copy to repair it from: restore "
                                        "the directory from a backup");
    }
    world.log.Fault(damage->message + "; setting it aside, and fetching what it held from peers");
    // Files from a repair that is still unfinished may be the last copy of something.
    if (contents->promises.owed <= contents->end) HOLDFAST_TRY(disk::RemoveFilesSetAside(files));
  }
  if (contents->damage) {
    contents->promises.owed = std::max(contents->promises.owed, contents->end);
    HOLDFAST_TRY(recovery.log->Rebuild(base, *contents));
  }
  if (snapshot_damaged) {
    for (const std::uint64_t number : *snapshots) {
      HOLDFAST_TRY(disk::SetAside(files, disk::NumberedName(disk::kSnapshotPrefix, number)));
    }
  }
  recovery.raft.promises = contents->promises;
  recovery.raft.committed = contents->committed;
  recovery.raft.entries = std::move(contents->entries);
  return recovery;
}
}  // namespace holdfast
