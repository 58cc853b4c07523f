#include "core/member/recovery.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/checksum.h"
#include "core/base/url.h"
#include "core/cluster/profile.h"
#include "core/peer/peer_urls.h"
#include "core/storage/files.h"
#include "core/storage/snapshot_file.h"

namespace holdfast {
namespace {
Result<Membership> DecodeMembership(std::string_view bytes, std::string_view file) {
  std::optional<Membership> membership = Membership::Decode(bytes);
  if (!membership) return storage::Damage(file, "its list of members cannot be read");
  return std::move(*membership);
}

Status LoadSnapshot(storage::FileSystem& files, const storage::MemberIdentity& identity,
                    const std::string& name, Recovery& recovery) {
  std::unique_ptr<StateLoader> loader = recovery.machine->Load();
  HOLDFAST_ASSIGN(auto reader, storage::SnapshotReader::Open(files, name));
  const storage::SnapshotHead& head = reader.head();
  if (head.cluster != identity.cluster) {
    return Error(Code::kFailedPrecondition, name + " belongs to another cluster");
  }
  HOLDFAST_TRY(reader.ReadRest([&](std::string_view chunk) { return loader->Add(chunk); }));
  HOLDFAST_TRY(loader->Finish());
  HOLDFAST_ASSIGN(auto membership, DecodeMembership(head.membership, name));
  recovery.node.raft.base = {head.last, head.clock, std::move(membership)};
  recovery.node.snapshot_bytes = reader.size();
  recovery.node.copied_from = head.source == identity.member ? kNoMember : head.source;
  loader->Install();
  return {};
}

// Turning TLS on or off changes a member's peer URL, and often its host and port too.
bool IsListed(const Founder& founder, const Membership& membership) {
  if (FindByUrls(membership, founder.peer_urls) != nullptr) return true;
  const Result<Url> given = ParseUrl(founder.peer_urls.front());
  return std::ranges::any_of(membership.members, [&](const MemberInfo& member) {
    return std::ranges::any_of(member.peer_urls, [&](const std::string& text) {
      const Result<Url> listed = ParseUrl(text);
      return given.ok() && listed.ok() && given->tls != listed->tls &&
             (member.profile.name == founder.name || given->Address() == listed->Address());
    });
  });
}

// As in etcd, the --initial-* flags may be out of date. But flags that plainly describe some other
// cluster mean that the wrong directory was given.
Status CheckOwnership(const MemberOptions& options, const ClusterIdentity& cluster,
                      const Membership& current) {
  const storage::MemberIdentity& identity = cluster.stored;
  const Membership& founders = cluster.founders;
  const auto foreign = [&](std::string_view why) {
    return Error(Code::kFailedPrecondition,
                 fmt::format("it belongs to another cluster ({:x}): {}. If the directory is this "
                             "member's own, correct that flag. If not, give it its own directory",
                             Raw(identity.cluster), why));
  };
  if (const std::string& token = options.initial_cluster_token;
      token != identity.token && token != MemberOptions().initial_cluster_token &&
      cluster.Token() != 0 && cluster.Token() != Checksum(token)) {
    return foreign("it was made with a different --initial-cluster-token");
  }
  // One that was added later, and has no membership of its own yet, knows only the founders.
  if (founders.Find(identity.member) == nullptr && current == founders) return {};
  bool any_other = false;
  for (const Founder& founder : options.initial_cluster) {
    if (founder.name == options.name) continue;
    if (IsListed(founder, founders) || IsListed(founder, current)) return {};
    any_other = true;
  }
  // After removals, the members that the flags name may all have come and gone.
  if (!any_other || (options.existing_cluster && !current.removed.empty())) return {};
  return foreign("it knows none of the other members in --initial-cluster");
}

Status SetDamageAside(const MemberOptions& options, const Env& env, MemberId self,
                      Recovery& recovery) {
  storage::WalContents& contents = recovery.contents;
  const std::optional<Error>& damage =
      recovery.snapshot_damage ? recovery.snapshot_damage : contents.damage;
  if (!damage) return {};
  // A lone founder whose snapshot is unreadable may have gained peers that only the flags tell of.
  const bool peers =
      recovery.latest.voters() > (recovery.latest.IsVoter(self) ? 1 : 0) ||
      (recovery.snapshot_damage && (options.initial_cluster.size() > 1 || options.self_managed()));
  if (!contents.whole && !peers) {
    return Error(
        Code::kFailedPrecondition,
        damage->ToString() + ". No other member has a copy to repair it from: restore a backup");
  }
  recovery.repair = damage->ToString();
  env.log.Fault(recovery.repair + "; setting it aside, and fetching what it held from peers");
  // Files from a repair that is still unfinished may be the last copy of something.
  if (contents.hard_state.lost_through <= contents.end)
    HOLDFAST_TRY(storage::RemoveFilesSetAside(env.files));
  if (contents.damage) {
    contents.hard_state.lost_through = std::max(contents.hard_state.lost_through, contents.end);
    HOLDFAST_TRY(recovery.node.wal->Rebuild(recovery.node.raft.base.last_included, contents));
  }
  if (!recovery.snapshot_damage) return {};
  HOLDFAST_ASSIGN(const auto snapshots, storage::ListNumbered(env.files, storage::kSnapshotPrefix));
  for (const std::uint64_t number : snapshots) {
    HOLDFAST_TRY(storage::SetAside(env.files, storage::SnapshotName(LogIndex(number))));
  }
  return {};
}
}  // namespace

Result<Recovery> ReadDirectory(storage::FileSystem& files, const storage::MemberIdentity& identity,
                               std::size_t segment_bytes) {
  HOLDFAST_ASSIGN(auto decoded_identity, ClusterIdentity::Decode(identity));
  Recovery recovery{std::move(decoded_identity)};
  recovery.node.raft.base.membership = recovery.identity.founders;
  recovery.node.ancestors = AncestorsOf(recovery.identity.record);

  HOLDFAST_ASSIGN(const auto snapshots, storage::ListNumbered(files, storage::kSnapshotPrefix));
  if (!snapshots.empty()) {
    const std::string name = storage::SnapshotName(LogIndex(snapshots.back()));
    if (const Status loaded = LoadSnapshot(files, identity, name, recovery); !loaded.ok()) {
      if (loaded.error().code != Code::kDataLoss) return loaded.error();
      recovery.snapshot_damage = loaded.error();
    }
  }
  recovery.node.wal = std::make_unique<storage::Wal>(files, identity.directory, segment_bytes);
  HOLDFAST_ASSIGN(auto contents, recovery.node.wal->Open(recovery.node.raft.base.last_included));
  recovery.contents = std::move(contents);

  recovery.latest = recovery.node.raft.base.membership;
  if (const auto& entry = recovery.contents.last_membership;
      entry && entry->index > recovery.node.raft.base.last_included.index) {
    HOLDFAST_ASSIGN(auto decoded, DecodeMembership(entry->data.view(), "the log"));
    recovery.latest = std::move(decoded);
  }
  return recovery;
}

Result<Recovery> OpenDataDir(const MemberOptions& options, const Env& env,
                             const storage::MemberIdentity& identity) {
  Result<Recovery> recovery = ReadDirectory(env.files, identity, options.segment_bytes);
  HOLDFAST_TRY(recovery);
  // The flags of a recovered member still describe the old cluster, so they are not compared. Nor
  // can they be if the snapshot, which holds the membership, is unreadable.
  if (recovery->identity.record.predecessor() == 0 && !recovery->snapshot_damage)
    HOLDFAST_TRY(CheckOwnership(options, recovery->identity, recovery->latest));
  if (recovery->latest.feature_level > options.max_feature_level) {
    return Error(Code::kFailedPrecondition,
                 TooOld(recovery->latest.feature_level, options.max_feature_level));
  }
  if (!recovery->contents.damage) HOLDFAST_TRY(recovery->node.wal->Resume());
  HOLDFAST_TRY(SetDamageAside(options, env, identity.member, *recovery));
  recovery->node.raft.hard_state = recovery->contents.hard_state;
  recovery->node.raft.committed = recovery->contents.committed;
  recovery->node.raft.entries = std::move(recovery->contents.entries);
  return recovery;
}
}  // namespace holdfast
