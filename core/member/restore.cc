#include "core/member/restore.h"

#include "core/member/recovery.h"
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

// A state with no cluster around it.
class OfflineState {
 public:
  Status LoadBackup(storage::FileSystem& folder, const std::string& name) {
    auto reader = storage::SnapshotReader::Open(folder, name);
    if (!reader.ok() && reader.error().code == Code::kDataLoss) {
      return Error(Code::kDataLoss, reader.error().message,
                   "only backups of Holdfast can be read, not etcd's");
    }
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
    for (const MemberInfo& member : members_.members)
      summary.members.push_back(member.profile.name);
    return summary;
  }

  // The identity is written last: until then, the directory is as it was.
  Result<StateSummary> Seed(storage::FileSystem& directory, std::uint64_t new_id, std::int64_t bump,
                            Duration wall_time, bool supersede) {
    peer::BootstrapRecord record;
    record.set_seed(state_->store().digest() | 1);  // The same for every restore of this state.
    const std::int64_t revision = Raw(state_->revision());
    state_->Rebase(AfterRestore(revision, bump, wall_time) - revision);
    storage::SnapshotHead head = head_;
    // Sessions are named by log indexes, so those must not come round again either.
    const std::int64_t index = AfterRestore(static_cast<std::int64_t>(Raw(head_.last.index)),
                                            bump + kRevisionJump, wall_time);
    head.last = {Term(1), LogIndex(static_cast<std::uint64_t>(index))};
    const std::unique_ptr<StateReader> reader = state_->Pin();
    HOLDFAST_TRY(
        storage::WriteSnapshot(directory, storage::kSeedName, head, [&]() -> Result<std::string> {
          std::string chunk;
          while (chunk.empty() && reader->Next(MemberOptions().chunk_bytes, chunk)) {
          }
          return chunk;
        }));
    record.add_ancestors(Raw(head_.cluster));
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
    identity.directory = new_id;
    identity.bootstrap_record = record.SerializeAsString();
    HOLDFAST_TRY(storage::WriteIdentity(directory, identity));
    return Describe();
  }

 private:
  std::unique_ptr<KvStateMachine> state_ = std::make_unique<KvStateMachine>();
  storage::SnapshotHead head_;
  Membership members_;
  std::uint64_t in_doubt_ = 0;
  bool recovered_ = false;
};
}  // namespace

Result<StateSummary> ExamineBackup(storage::FileSystem& folder, const std::string& name) {
  OfflineState state;
  HOLDFAST_TRY(state.LoadBackup(folder, name));
  return state.Describe();
}

Result<StateSummary> ExamineDirectory(storage::FileSystem& directory) {
  OfflineState state;
  HOLDFAST_TRY(state.LoadDirectory(directory));
  return state.Describe();
}

Result<StateSummary> SeedFromBackup(storage::FileSystem& folder, const std::string& name,
                                    storage::FileSystem& empty_directory, std::uint64_t new_id,
                                    std::int64_t revision_jump, Duration wall_time) {
  HOLDFAST_ASSIGN(const auto names, empty_directory.List());
  if (std::ranges::any_of(names, [](const std::string& found) { return found != "lost+found"; })) {
    return Error(Code::kFailedPrecondition, "the data directory is not empty");
  }
  if (revision_jump < 1 || revision_jump > kRevisionJump * kRevisionJump) {
    return Error(Code::kInvalidArgument, "the revision must move forward, by 1 to 10^18");
  }
  OfflineState state;
  HOLDFAST_TRY(state.LoadBackup(folder, name));
  return state.Seed(empty_directory, new_id, revision_jump, wall_time, /*supersede=*/false);
}

Result<StateSummary> SeedFromOwnLog(storage::FileSystem& directory, std::uint64_t new_id,
                                    Duration wall_time) {
  OfflineState state;
  HOLDFAST_TRY(state.LoadDirectory(directory));
  return state.Seed(directory, new_id, kRevisionJump, wall_time, /*supersede=*/true);
}
}  // namespace holdfast
