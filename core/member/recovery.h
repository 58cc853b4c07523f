#pragma once
#include <cstdint>
#include <memory>

#include "core/api/state_machine.h"
#include "core/env/env.h"
#include "core/env/member_options.h"
#include "core/peer/bootstrap_record.pb.h"
#include "core/raft/raft.h"
#include "core/storage/identity_file.h"
#include "core/storage/wal.h"

namespace holdfast {
namespace peer = holdfastpb::peer;

struct Recovery {
  peer::BootstrapRecord charter;
  raft::Recovered raft;
  std::unique_ptr<storage::Wal> log;
  storage::WalContents contents;
  Membership latest;                   // The newest that could be read.
  std::unique_ptr<StateLoader> state;  // Finished. Null when there is no snapshot.
  std::uint64_t snapshot_bytes = 0;
  MemberId copied_from{};
  std::optional<Error> snapshot_damage;
  std::string repair;  // The damage that was set aside, if any.
};

// Only reads. Of `raft` it fills just the base.
Result<Recovery> ReadDirectory(storage::FileSystem& files, const storage::MemberIdentity& identity,
                               std::size_t segment_bytes, StateMachine& machine);

// Readies a born member's data directory. Damaged files are set aside, to be made good by its
// peers; if it has no peers, it fails and changes nothing.
Result<Recovery> Recover(const MemberOptions& options, const Env& world,
                         const storage::MemberIdentity& identity, StateMachine& machine);
}  // namespace holdfast
