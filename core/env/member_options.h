#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/feature_level.h"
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

  // --join: HOST:PORT of any members' peer port, or a name with SRV records.
  std::string join;
  // Found a cluster if the data directory is empty and no cluster makes itself known.
  bool bootstrap = false;
  std::string join_token;
  // The peer port takes only certificates that the operator has set apart for members, so one of
  // them is proof enough for joining.
  bool peer_certificates_admit = false;
  // Recover as `holdfast recover` does. It acts once, however long it stays set.
  bool force_new_cluster = false;
  // How many voters to keep, with further members as standbys. Zero leaves that to the operator.
  std::size_t voters = 0;
  // A member that has been silent for this long is replaced and removed. Zero for never.
  Duration dead_member_timeout{};
  // Holds the cluster at a feature level, so that an upgrade can still be rolled back.
  std::uint32_t max_feature_level = kFeatureLevel;
  // Between two scrubs of the whole state, and of the files. Zero for never.
  Duration scrub_interval = 5min;

  TimingOptions timing;
  // A member whose disk finishes no write for this long, while others' do, exits.
  Duration disk_stall_limit = 30s;

  // A snapshot is due when the files exceed twice the state by this much; when the log has outgrown
  // both the last snapshot and 16 times this; or, unless it is zero, after `snapshot_entries`.
  std::size_t snapshot_bytes = 16 << 20;
  std::uint64_t snapshot_entries = 0;
  std::size_t segment_bytes = 16 << 20;
  std::size_t chunk_bytes = 256 << 10;
  // Applied entries stay in memory for followers that lag: always `least_tail_bytes`, and at most
  // `most_tail_bytes` or half of the state's size, whichever is more.
  std::size_t least_tail_bytes = 1 << 20;
  std::size_t most_tail_bytes = 32 << 20;

  // Whether it sees to its own membership: it joins, moves and rejoins with no operator.
  [[nodiscard]] bool self_managed() const {
    return !join.empty() || bootstrap || dead_member_timeout > Duration();
  }
};

// Why a member cannot go on. The numbers are the process's exit codes.
enum class ExitCode : std::uint8_t {
  kRefused = 1,  // Its settings or data do not fit the cluster that it reached.
  kRemoved = 10,
  kDiskStuck = 11,
  kDiskFailed = 12,
  kTooOld = 13,   // The cluster uses something that this version does not understand.
  kCorrupt = 14,  // Its state is damaged and it has no peer. A restart reloads it from the disk.
  kRejoin = 15,   // It has rewritten its identity file, and is to be started again.
};

struct Exit {
  ExitCode code;
  std::string reason;
};
}  // namespace holdfast
