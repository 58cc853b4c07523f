#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/instant.h"

namespace holdfast {
// One name of --initial-cluster, with all of its URLs.
struct Founder {
  std::string name;
  std::vector<std::string> peer_urls;
};

struct TimingOptions {
  // Lower bounds on the measured timeouts; zero for our own.
  Duration heartbeat_floor{};
  Duration election_floor{};
  // Use the floors as they are, whatever is measured.
  bool fixed = false;
};

struct MemberOptions {
  std::string name = "default";
  std::vector<std::string> peer_urls;    // Advertised.
  std::vector<std::string> client_urls;  // Advertised.
  std::string zone;
  std::int32_t leader_priority = 0;  // The highest is preferred.

  // These three matter only while the data directory is empty.
  std::vector<Founder> initial_cluster;  // Includes this member; empty means this member alone.
  std::string initial_cluster_token = "etcd-cluster";
  bool existing_cluster = false;

  TimingOptions timing;
  // A member whose disk finishes no write for this long, while others' do, exits.
  Duration disk_stall_limit = 30s;

  // A snapshot is due when the log has outgrown both this and the last snapshot, or, if
  // `snapshot_entries` is not zero, has gained that many entries.
  std::size_t snapshot_bytes = 16 << 20;
  std::uint64_t snapshot_entries = 0;
  std::size_t segment_bytes = 16 << 20;
  std::size_t chunk_bytes = 256 << 10;
  // Applied entries stay in memory for followers that lag: always `least_tail_bytes`, and at most
  // `most_tail_bytes` or half of the state's size, whichever is more.
  std::size_t least_tail_bytes = 1 << 20;
  std::size_t most_tail_bytes = 32 << 20;
};

// Why a member cannot go on. The numbers are the process's exit codes.
enum class ExitCode : std::uint8_t {
  kRefused = 1,  // Its settings or data do not fit the cluster that it reached.
  kRemoved = 10,
  kDiskStuck = 11,
  kDiskFailed = 12,
  kTooOld = 13,  // The log holds an entry that this version does not understand.
};

struct Exit {
  ExitCode code;
  std::string reason;
};
}  // namespace holdfast
