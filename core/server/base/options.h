#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "core/base/instant.h"
#include "core/base/logger.h"
#include "core/base/worker.h"

namespace holdfast {
struct CertificateEnv;

enum class CompactionMode : std::uint8_t { kPeriodic, kRevision };

// One member's own settings, with etcd's defaults. They decide what it proposes, and never what
// applying an entry does.
struct ServerOptions {
  std::int64_t quota_bytes = std::int64_t{2} << 30;  // Negative for no quota.
  // At the quota, drop the oldest history to make room. If false, refuse writes as etcd does.
  bool compact_when_full = true;
  std::size_t max_request_bytes = std::size_t{1536} * 1024;
  std::size_t max_txn_ops = 128;

  // The leader compacts by the retention that belongs to the mode, unless it is zero.
  CompactionMode auto_compaction_mode = CompactionMode::kPeriodic;
  Duration auto_compaction_period{};
  std::int64_t auto_compaction_revisions = 0;

  Duration watch_progress_interval = 10min;
  Duration slow_request = 300ms;  // A call that takes this long is logged. Zero logs none.

  // A deletion of more keys is carried out in slices of this many. Only tests change it.
  std::size_t slice_keys = 2048;

  int bcrypt_cost = 10;
  Duration token_ttl = 300s;  // Of tokens from Authenticate, on the replicated clock.
  bool extend_logins = true;  // Whether that counts from a token's last use, or from the login.
};

// What the deterministic server code needs from its environment.
struct ServerEnv {
  Logger& log;
  Logger& audit;   // Takes one JSON object a line: logins, denials and changes to access.
  Worker& hasher;  // Runs bcrypt.
  // Secure in production, seeded in the simulator.
  std::function<std::string(std::size_t)> random_bytes;
  std::function<BootTime()> boot_clock{};  // As in Env.
  Instant (*read_clock)() = nullptr;       // As in Env.
  // Since 1970.
  std::function<Duration()> wall_time = [] { return Duration(); };
  // Without it, nobody enrols here, and revocations close no connection.
  const CertificateEnv* certificates = nullptr;
};
}  // namespace holdfast
