#pragma once
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/service.h"
#include "core/api/state_machine.h"
#include "core/base/bytes.h"
#include "core/diagnostics/backup_report.h"
#include "core/env/env.h"
#include "core/env/member_options.h"
#include "core/server/base/options.h"
#include "core/storage/identity_file.h"

namespace holdfast {
class Bootstrap;
class ReaderLink;
class Replica;
struct PeerInput;

// One whole member, with no socket, thread or clock of its own: the runtime and the simulator run
// this same code. It is a Bootstrap until it has a cluster, and then a Replica, unless that cluster
// has been fenced. Calls and frames are taken at any time, and the work is done in turns.
//
// The Env's workers must outlive it, and run no `done` callback once it is gone.
class Member final : public Service {
 public:
  // Reads the data directory. After that it waits for the disk only in the turn in which it enters
  // a cluster, and in the one that ends with ExitCode::kRejoin.
  static Result<std::unique_ptr<Member>> Open(MemberOptions options, const ServerOptions& server,
                                              Env env, Instant now);
  ~Member() override;

  void Serve(CallPtr call) override;
  // For a ThreadReader, which may then serve reads on its own thread.
  void AddReader(std::shared_ptr<ReaderLink> link);
  void OnFrame(std::string frame);
  // Nothing listens at that peer URL.
  void OnRefused(const std::string& url);
  // Due whenever Env::wake has been called, and at the time that the last turn returned.
  Instant Turn(Instant now);

  // Transfers the leadership and finishes what is under way, after which stopped() is true.
  void Stop();
  [[nodiscard]] bool stopped() const;
  // Not null once the member cannot go on. It must then get no further turn.
  [[nodiscard]] const Exit* exit() const { return exit_ ? &*exit_ : nullptr; }

  // Zero unless it is a Replica.
  [[nodiscard]] ClusterId cluster() const;
  // Its next turn enters a cluster.
  [[nodiscard]] bool entering() const;
  // It follows a leader, and nothing is known to be wrong with it.
  [[nodiscard]] bool current() const;
  // It is current(), and no large deletion is under way.
  [[nodiscard]] bool may_back_up() const;
  // Only while may_back_up(). The pieces of a snapshot file.
  std::unique_ptr<StateReader> Backup();
  // Only once it has been current().
  void ReportBackup(const BackupReport& report);

 private:
  friend struct MemberInspector;  // The simulator's.

  // Calls that come before the member has caught up wait for that. Past either bound they fail.
  static constexpr std::size_t kMaxEarlyCalls = 1024;
  static constexpr Duration kEarlyCallTimeout = 3s;

  Member(MemberOptions options, const ServerOptions& server, Env env, Instant now);
  Status OpenDirectory();
  Status Resume(storage::MemberIdentity identity);
  Status StartBootstrap(const std::optional<storage::MemberIdentity>& stored);
  Status StartReplica(const storage::MemberIdentity& identity);
  Instant BootstrapTurn(const PeerInput& input);
  void FencedTurn(const PeerInput& input);
  void ReleaseEarlyCalls();
  [[nodiscard]] MemberState state() const;
  [[nodiscard]] std::string WhyNotServing() const;

  const MemberOptions options_;
  const ServerOptions server_options_;
  const Env env_;
  Instant now_;
  Instant due_ = kNever;
  std::vector<SharedBytes> frames_;
  std::vector<std::string> refused_;
  std::deque<std::pair<Instant, CallPtr>> early_;
  std::optional<Exit> exit_;
  bool stopping_ = false;

  // It is one of these three.
  std::unique_ptr<Bootstrap> bootstrap_;
  std::unique_ptr<Replica> replica_;
  std::vector<std::shared_ptr<ReaderLink>> new_readers_;  // Not yet given to the Replica.
  std::optional<storage::MemberIdentity> fenced_;
};
}  // namespace holdfast
