#pragma once
#include <cstdint>
#include <memory>

#include "core/disk/identity.h"
#include "core/disk/log_file.h"
#include "core/member/machine.h"
#include "core/member/options.h"
#include "core/member/world.h"
#include "core/raft/raft.h"

namespace holdfast {
struct Recovery {
  raft::Recovered raft;
  std::unique_ptr<disk::LogFile> log;
  std::uint64_t snapshot_bytes = 0;
  std::unique_ptr<StateLoader> state;  // Finished. Null when there is no snapshot.
};

// Reads a born member's data directory. Damaged files are set aside, to be made good by its peers;
// if it has no peers, it fails and changes nothing.
Result<Recovery> Recover(const MemberOptions& options, const World& world,
                         const disk::Identity& identity, Machine& machine);
}  // namespace holdfast
