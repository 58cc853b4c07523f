#pragma once
#include <cstdint>
#include <memory>

#include "core/disk/identity.h"
#include "core/disk/log_file.h"
#include "core/member/charter.pb.h"
#include "core/member/machine.h"
#include "core/member/options.h"
#include "core/member/world.h"
#include "core/raft/raft.h"

namespace holdfast {
namespace peer = holdfastpb::peer;

struct Recovery {
  peer::Charter charter;
  raft::Recovered raft;
  std::unique_ptr<disk::LogFile> log;
  disk::LogContents contents;
  Membership latest;                   // The newest that could be read.
  std::unique_ptr<StateLoader> state;  // Finished. Null when there is no snapshot.
  std::uint64_t snapshot_bytes = 0;
  MemberId copied_from{};
  std::optional<Error> snapshot_damage;
  std::string repair;  // The damage that was set aside, if any.
};

// Only reads. Of `raft` it fills just the base.
Result<Recovery> ReadDirectory(disk::FileSystem& files, const disk::Identity& identity,
                               std::size_t segment_bytes, Machine& machine);

// Readies a born member's data directory. Damaged files are set aside, to be made good by its
// peers; if it has no peers, it fails and changes nothing.
Result<Recovery> Recover(const MemberOptions& options, const World& world,
                         const disk::Identity& identity, Machine& machine);
}  // namespace holdfast
