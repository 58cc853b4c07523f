#include "core/member/restore.h"

#include <fmt/core.h>

#include <array>

#include "core/member/recovery.h"
#include "core/state/etcd/snapshot.h"
#include "core/state/store/snapshot.h"
#include "core/storage/files.h"
#include "core/storage/snapshot_file.h"

namespace holdfast {
namespace {
constexpr Duration kRevisionEpoch =
    std::chrono::sys_days(std::chrono::year(2026) / 1 / 1).time_since_epoch();
constexpr int kMaxAncestors = 64;
constexpr std::int64_t kRevisionEra = std::int64_t{1} << 50;  // 35 years, in microseconds.

// Where a counter that stood at `last` goes on. See kRevisionJump.
std::int64_t AfterRestore(std::int64_t last, std::int64_t bump, Duration wall_time) {
  if (wall_time < kRevisionEpoch) return last + bump;  // The clock is not set.
  const std::int64_t by_clock = (wall_time - kRevisionEpoch).count() + bump;
  // A counter that is ahead of the clock moves by whole eras, in which the clock decides again.
  return by_clock > last ? by_clock
                         : by_clock + ((last - by_clock) / kRevisionEra + 1) * kRevisionEra;
}

// Whether it is etcd's. Fails for what is plainly neither etcd's nor ours.
Result<bool> IsEtcdSnapshot(const BackupFile& backup) {
  struct Archive {
    std::size_t offset;
    std::string_view magic;
    std::string_view kind;
  };
  constexpr std::array<Archive, 5> kArchives{{{0, "PK\3\4", "zip"},
                                              {0, "\x28\xb5\x2f\xfd", "zstd"},
                                              {0, "\xfd\x37zXZ", "xz"},
                                              {0, "BZh", "bzip2"},
                                              {257, "ustar", "tar"}}};
  HOLDFAST_ASSIGN(const std::string start, backup.file->Read(0, 512));
  if (etcd::BoltFile::Recognises(start)) return true;
  if (start.starts_with("HOLDFST")) return false;
  for (const auto& [offset, magic, kind] : kArchives) {
    if (offset < start.size() && start.compare(offset, magic.size(), magic) == 0) {
      return Invalid(fmt::format("{} is packed with {}; unpack it first", backup.name, kind));
    }
  }
  return storage::Damage(backup.name, start.empty() ? "it is empty"
                                                    : "it begins neither as a backup of Holdfast "
                                                      "nor as a snapshot of etcd");
}

// The kinds of etcd's snapshots that are accepted, besides those that match their SHA-256.
struct HashRule {
  bool may_lack = false;
  bool may_differ = false;
};

Result<etcd::BoltFile> OpenEtcdSnapshot(const BackupFile& backup, HashRule rule,
                                        std::vector<std::string>& warnings) {
  HOLDFAST_ASSIGN(etcd::BoltFile bolt, etcd::BoltFile::Open(*backup.file, backup.name));
  HOLDFAST_ASSIGN(const etcd::Hash hash, etcd::CheckHash(*backup.file));
  if (hash == etcd::Hash::kDiffers) {
    if (!rule.may_differ) return bolt.Damage("it fails its checksum, the SHA-256 at its end");
    warnings.emplace_back("it fails its checksum, so it has been altered since it was saved");
  } else if (hash == etcd::Hash::kMissing) {
    if (!rule.may_lack) {
      return Error(Code::kDataLoss,
                   backup.name +
                       " lacks the SHA-256 that `etcdctl snapshot save` appends, so it "
                       "may be cut short. If it is a copy of member/snap/db, add "
                       "--skip-hash-check");
    }
    warnings.emplace_back(
        "it has no checksum, so an altered value would go unnoticed. A copy of member/snap/db "
        "lacks the last writes unless etcd was stopped cleanly");
  }
  return bolt;
}

// A state with no cluster around it.
class OfflineState {
 public:
  Status LoadBackup(BackupFile backup, HashRule rule, std::int64_t etcd_jump = 0) {
    HOLDFAST_ASSIGN(const bool from_etcd, IsEtcdSnapshot(backup));
    if (from_etcd) {
      HOLDFAST_ASSIGN(etcd::BoltFile bolt, OpenEtcdSnapshot(backup, rule, warnings_));
      etcd_file_ = std::move(backup.file);
      etcd_ = std::make_unique<etcd::State>(std::move(bolt));
      HOLDFAST_TRY(etcd_->Load(etcd_jump));
      warnings_.insert(warnings_.end(), etcd_->warnings().begin(), etcd_->warnings().end());
      return {};
    }
    auto reader = storage::SnapshotReader::Open(std::move(backup.file), backup.name);
    HOLDFAST_TRY(reader);
    const std::unique_ptr<StateLoader> loader = state_->Load();
    HOLDFAST_TRY(reader->ReadRest([&](std::string_view chunk) { return loader->Add(chunk); }));
    HOLDFAST_TRY(loader->Finish());
    loader->Install();
    head_ = reader->head();
    members_ = Membership::Decode(head_.membership).value_or(Membership());
    return {};
  }

  Status LoadDirectory(storage::FileSystem& directory) {
    HOLDFAST_ASSIGN(const auto identity, storage::ReadIdentity(directory));
    if (!identity || !identity->in_cluster())
      return Error(Code::kFailedPrecondition, "it holds no member's data");
    HOLDFAST_ASSIGN(auto read, ReadDirectory(directory, *identity, 0));
    if (!read.contents.whole) return read.snapshot_damage.value_or(*read.contents.damage);
    state_ = std::move(read.machine);
    head_ = {identity->cluster, read.node.raft.base.last_included, read.node.raft.base.clock, {},
             identity->member,  AncestorsOf(read.identity.record)};
    members_ = read.latest;
    recovered_ = read.identity.record.predecessor() != 0 &&
                 read.identity.founders.Find(identity->member) != nullptr;
    for (const LogEntry& entry : read.contents.entries) {
      if (!state_->Understands(entry))
        return Error(Code::kFailedPrecondition, "its log needs a newer version of Holdfast");
      static_cast<void>(state_->Apply(entry, /*wanted=*/false));
      head_.last = {entry.term, entry.index};
      head_.clock = entry.clock;
      if (entry.kind == EntryKind::kCommand && entry.index > read.contents.committed) ++in_doubt_;
    }
    return {};
  }

  [[nodiscard]] StateSummary Describe() const {
    StateSummary summary{head_.cluster,
                         head_.last,
                         in_doubt_,
                         state_->revision(),
                         static_cast<std::uint64_t>(state_->store().keys->tree().totals().keys),
                         state_->bytes(),
                         state_->store().digest(),
                         {},
                         recovered_};
    if (etcd_) {
      summary.revision = etcd_->revision();
      summary.keys = etcd_->keys();
      summary.state_bytes = static_cast<std::uint64_t>(etcd_->bytes());
      summary.digest = etcd_->digest();
      summary.from_etcd = true;
      summary.warnings = warnings_;
    }
    for (const MemberInfo& member : members_.members)
      summary.members.push_back(member.profile.name);
    return summary;
  }

  // The identity is written last: until then, the directory is as it was.
  Result<StateSummary> Seed(storage::FileSystem& directory, const RestoreOptions& options,
                            bool supersede) {
    peer::BootstrapRecord record;
    record.set_seed(Describe().digest | 1);  // The same for every restore of this state.
    const std::int64_t bump = options.revision_jump.value_or(kRevisionJump);
    if (etcd_) {
      etcd_->SetSigningKey(options.signing_key);
      // Two restores of one file differ in that key, so they must differ in their index too, even
      // where no clock is set.
      head_.last.index = LogIndex(options.new_id % kRevisionJump);
    } else {
      const std::int64_t revision = Raw(state_->revision());
      state_->Rebase(AfterRestore(revision, bump, options.wall_time) - revision);
    }
    storage::SnapshotHead head = head_;
    // Sessions are named by log indexes, so those must not come round again either.
    const std::int64_t index = AfterRestore(static_cast<std::int64_t>(Raw(head_.last.index)),
                                            bump + kRevisionJump, options.wall_time);
    head.last = {Term(1), LogIndex(static_cast<std::uint64_t>(index))};
    HOLDFAST_TRY(storage::WriteSnapshotFrom(
        directory, storage::kSeedName, head,
        [this](const storage::TakeChunk& take) { return WriteState(take); }));
    if (!etcd_) record.add_ancestors(Raw(head_.cluster));  // etcd's file has no cluster id.
    for (const ClusterId ancestor : head_.ancestors) {
      if (record.ancestors_size() < kMaxAncestors) record.add_ancestors(Raw(ancestor));
    }
    record.set_seed_index(Raw(head.last.index));
    if (supersede) {
      record.set_predecessor(Raw(head_.cluster));
      record.set_survivor(Raw(head_.source));
      record.set_predecessor_members(Membership{members_.members, {}}.Encode());
    }
    storage::MemberIdentity identity;
    identity.directory = options.new_id;
    identity.bootstrap_record = record.SerializeAsString();
    HOLDFAST_TRY(storage::WriteIdentity(directory, identity));
    return Describe();
  }

 private:
  Status WriteState(const storage::TakeChunk& take) {
    const std::size_t size = MemberOptions().chunk_bytes;
    if (etcd_) return etcd_->Write(size, take);
    const std::unique_ptr<StateReader> reader = state_->Pin();
    for (std::string chunk; reader->Next(size, chunk); chunk.clear()) {
      if (!chunk.empty()) HOLDFAST_TRY(take(chunk));
    }
    return {};
  }

  std::unique_ptr<KvStateMachine> state_ = std::make_unique<KvStateMachine>();
  storage::SnapshotHead head_;
  Membership members_;
  std::uint64_t in_doubt_ = 0;
  bool recovered_ = false;
  // For a snapshot of etcd, these take the place of `state_`.
  std::unique_ptr<storage::File> etcd_file_;
  std::unique_ptr<etcd::State> etcd_;
  std::vector<std::string> warnings_;
};
}  // namespace

Result<StateSummary> ExamineBackup(BackupFile backup) {
  OfflineState state;
  HOLDFAST_TRY(state.LoadBackup(std::move(backup), {.may_lack = true}));
  return state.Describe();
}

Result<StateSummary> ExamineBackup(storage::FileSystem& folder, const std::string& name) {
  HOLDFAST_ASSIGN(auto file, folder.Open(name));
  return ExamineBackup({std::move(file), name});
}

Result<AccessTables> ReadAccessOfBackup(BackupFile backup) {
  HOLDFAST_ASSIGN(const bool from_etcd, IsEtcdSnapshot(backup));
  if (from_etcd) {
    std::vector<std::string> none;
    HOLDFAST_ASSIGN(const etcd::BoltFile bolt, OpenEtcdSnapshot(backup, {}, none));
    return etcd::ReadAccess(bolt);
  }
  HOLDFAST_ASSIGN(auto reader, storage::SnapshotReader::Open(std::move(backup.file), backup.name));
  while (true) {
    HOLDFAST_ASSIGN(const std::string chunk, reader.Next());
    if (chunk.empty()) return storage::Damage(backup.name, "its users cannot be read");
    if (std::optional<AccessTables> tables = AccessInChunk(chunk)) return std::move(*tables);
  }
}

Result<StateSummary> ExamineDirectory(storage::FileSystem& directory) {
  OfflineState state;
  HOLDFAST_TRY(state.LoadDirectory(directory));
  return state.Describe();
}

Result<StateSummary> SeedFromBackup(
    BackupFile backup, const RestoreOptions& options,
    const std::function<Result<storage::FileSystem*>()>& open_directory) {
  if (const std::int64_t jump = options.revision_jump.value_or(kRevisionJump);
      jump < 1 || jump > kRevisionJump * kRevisionJump) {
    return Error(Code::kInvalidArgument, "the revision must move forward, by 1 to 10^18");
  }
  OfflineState state;
  HOLDFAST_TRY(state.LoadBackup(std::move(backup),
                                {options.skip_hash_check, options.skip_hash_check},
                                options.revision_jump.value_or(0)));
  HOLDFAST_ASSIGN(storage::FileSystem* const directory, open_directory());
  return state.Seed(*directory, options, /*supersede=*/false);
}

Result<StateSummary> SeedFromBackup(storage::FileSystem& folder, const std::string& name,
                                    storage::FileSystem& empty_directory, std::uint64_t new_id,
                                    std::int64_t revision_jump, Duration wall_time) {
  HOLDFAST_ASSIGN(auto file, folder.Open(name));
  return SeedFromBackup({std::move(file), name}, {new_id, {}, wall_time, revision_jump},
                        [&]() -> Result<storage::FileSystem*> {
                          HOLDFAST_TRY(CheckEmpty(empty_directory));
                          return &empty_directory;
                        });
}

Status CheckEmpty(storage::FileSystem& directory) {
  HOLDFAST_ASSIGN(const auto names, directory.List());
  // "tls" has the certificates of a member that runs with --enrol.
  const auto harmless = [](const std::string& name) {
    return name == "lost+found" || name == "tls";
  };
  if (std::ranges::all_of(names, harmless)) return {};
  return Error(Code::kFailedPrecondition, "the data directory is not empty");
}

Result<StateSummary> SeedFromOwnLog(storage::FileSystem& directory, std::uint64_t new_id,
                                    Duration wall_time) {
  OfflineState state;
  HOLDFAST_TRY(state.LoadDirectory(directory));
  return state.Seed(directory, {new_id, {}, wall_time, kRevisionJump}, /*supersede=*/true);
}
}  // namespace holdfast
