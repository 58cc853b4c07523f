#pragma once
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/api/service.h"
#include "core/base/cipher.h"
#include "core/base/logger.h"
#include "core/base/result.h"
#include "core/base/url.h"
#include "core/env/member_options.h"
#include "core/io/loop.h"

namespace holdfastpb {
class TlsView;
}  // namespace holdfastpb

namespace holdfast {
struct CertificateEnv;
struct ServerOptions;

// Makes the TLS sessions of the peer links. Either may be empty when no peer URL needs it.
struct PeerCiphers {
  std::function<std::unique_ptr<Cipher>()> accept;
  // An empty host asks for any trusted peer, as one behind --join may be.
  std::function<std::unique_ptr<Cipher>(const std::string& host)> dial;
};

struct RuntimeOptions {
  MemberOptions member;
  std::string data_dir;
  std::string wal_dir;  // Empty for wherever the log is now.
  std::vector<Url> listen_peer_urls;
  PeerCiphers ciphers;
  const holdfastpb::TlsView* tls = nullptr;  // As in Env.
  const CertificateEnv* certificates = nullptr;

  // With a directory, a backup is saved there each interval, and the newest few are kept.
  std::string backup_dir;
  Duration backup_interval = 1h;
  std::size_t backup_keep = 24;
};

// A member in the real world: its data directory, disk threads, peer links and clock.
//
// When the member cannot go on (see ExitCode), the runtime logs why, closes every socket of the
// process and exits it, without touching the disk again.
class Runtime {
 public:
  // Locks and reads the data directory, and listens for peers.
  static Result<std::unique_ptr<Runtime>> Start(Loop& loop, const RuntimeOptions& options,
                                                const ServerOptions& server, Logger& log,
                                                Logger& audit);
  virtual ~Runtime() = default;

  virtual Service& service() = 0;
  // Makes the Service of an I/O thread that has not started yet. It serves reads on that thread,
  // and passes other calls to `member`. The member gets no turn once it is gone.
  virtual std::unique_ptr<Service> AddReader(Loop& loop, Service& member) = 0;
  // Transfers the leadership, ends streams, lets calls under way finish and seals the log. Calls
  // `done` on the loop, within ten seconds. The disk may be stuck, so then leave by _exit.
  virtual void Stop(std::function<void()> done) = 0;
  // Closes the peer links whose certificates are no longer trusted. For after a TLS reload.
  virtual void RecheckPeers() = 0;
};
}  // namespace holdfast
