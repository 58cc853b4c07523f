#pragma once
#include <memory>
#include <string>

#include "core/api/service.h"
#include "core/api/state_machine.h"
#include "core/diagnostics/backup_report.h"
#include "core/env/env.h"
#include "core/env/member_options.h"

namespace holdfast {
struct Context;
struct ServerOptions;
class RpcServer;

// One whole member, with no socket, thread or clock of its own: the runtime and the simulator run
// this same code. Calls and frames are taken at any time, and the work is done in turns, so all
// that arrived together becomes one append, one sync and one message to each peer.
//
// The Env's workers must outlive it, and run no `done` callback once it is gone.
class Member : public Service {
 public:
  // Reads the data directory. After that it waits for the disk only in the turn in which it enters
  // a cluster, and in the one that ends with ExitCode::kRejoin.
  static Result<std::unique_ptr<Member>> Open(MemberOptions options, const ServerOptions& frontend,
                                              Env world, Instant now);

  virtual void OnFrame(std::string frame) = 0;
  // Nothing listens at that peer URL.
  virtual void OnRefused(const std::string& url) = 0;
  // Due whenever Env::wake has been called, and at the time that the last turn returned.
  virtual Instant Turn(Instant now) = 0;

  // Hands over and finishes what is under way, after which stopped() is true.
  virtual void Stop() = 0;
  [[nodiscard]] virtual bool stopped() const = 0;
  // Not null once the member cannot go on. It must then get no further turn.
  [[nodiscard]] virtual const Exit* exit() const = 0;

  // Zero until it has entered one.
  [[nodiscard]] virtual ClusterId cluster() const = 0;
  // Its next turn enters a cluster.
  [[nodiscard]] virtual bool entering() const = 0;
  virtual void ReportBackup(const BackupReport& report) = 0;
  // It follows a leader, and nothing is known to be wrong with it.
  [[nodiscard]] virtual bool current() const = 0;
  // Only while current(). The pieces of a snapshot file.
  virtual std::unique_ptr<StateReader> Backup() = 0;

  // For inspection. Null until the member has entered a cluster.
  [[nodiscard]] virtual const Context* context() const = 0;
  virtual RpcServer* frontend() = 0;
};
}  // namespace holdfast
