#pragma once
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/base/instant.h"
#include "core/base/logger.h"
#include "core/base/output_queue.h"
#include "core/base/worker.h"
#include "core/storage/file_system.h"

namespace holdfastpb {
class TlsView;
}  // namespace holdfastpb

namespace holdfast {
struct CertificateEnv;

// Each peer gets a link for each channel, so that heartbeats and votes never queue behind a
// snapshot.
enum class PeerChannel : std::uint8_t { kControl, kBulk };

// Carries whole frames, one way, to whoever listens at a peer URL. It may lose any of them.
class Network {
 public:
  virtual ~Network() = default;
  virtual void Send(const std::string& url, PeerChannel channel, const OutputQueue& frame) = 0;
  // To whoever is behind a --join name, by new connections each time.
  virtual void SendToAny(const std::string& name, std::string_view frame) = 0;
  // What has been sent may otherwise wait for the end of the turn.
  virtual void Flush() = 0;
  // The links to there have been silent for long, and new ones may do better.
  virtual void Reconnect(const std::string& url) = 0;
};

// All that a member can touch. The runtime gives it the real thing, and the simulator a fake.
struct Env {
  Network& network;
  storage::FileSystem& files;
  Worker& log_worker;
  Worker& snapshot_worker;
  Worker& hasher;
  Logger& log;
  Logger& audit;
  std::function<std::string(std::size_t)> random_bytes;
  // Asks for a turn once the input that is ready has been read.
  std::function<void()> wake;
  // The time since 1970, for events and for founding a cluster. Without it, the time of the turn
  // serves.
  std::function<Duration()> wall_clock{};
  // The state of its certificates, which may change between turns. Null without TLS.
  const holdfastpb::TlsView* tls = nullptr;
  // For any thread. Without it, no copy is ever known to be fresh enough for a max_stale.
  std::function<BootTime()> boot_clock{};
  // The monotonic clock, only for timing calls within a turn. Nothing is decided by it.
  Instant (*read_clock)() = nullptr;
  const CertificateEnv* certificates = nullptr;  // As in ServerEnv.

  [[nodiscard]] Duration WallTime(Instant now) const {
    return wall_clock ? wall_clock() : now.time_since_epoch();
  }
  // Never zero.
  [[nodiscard]] std::uint64_t RandomId() const;
};
}  // namespace holdfast
