#include "core/runtime/runtime.h"

#include <optional>

#include "core/io/turn_driver.h"
#include "core/member/member.h"
#include "core/runtime/backups.h"
#include "core/runtime/directory.h"
#include "core/runtime/disk_watchdog.h"
#include "core/runtime/exit_process.h"
#include "core/runtime/files/data_directory.h"
#include "core/runtime/peer_network.h"
#include "core/runtime/secure_random.h"
#include "core/runtime/wall_clock.h"
#include "core/server/reads/thread_reader.h"

namespace holdfast {
namespace {
Error Unusable(const std::string& which, const std::string& path, const Error& error) {
  return {error.code,
          "the " + which + " directory " + Quoted(path) + " cannot be used: " + error.ToString()};
}

// Runs a ThreadReader on its thread's loop.
class LoopReader final : public Service {
 public:
  LoopReader(Loop& loop, Service& member, TurnDriver& member_turns)
      : link(std::make_shared<ReaderLink>([this] { turns_.WakeFromAnyThread(); },
                                          [&member_turns] { member_turns.WakeFromAnyThread(); })),
        turns_(loop, [this](Instant now) { return reader_.Turn(now); }),
        reader_(link, member, [this] { turns_.Wake(); }) {}

  void Serve(CallPtr call) override { reader_.Serve(std::move(call)); }

  const std::shared_ptr<ReaderLink> link;

 private:
  TurnDriver turns_;
  ThreadReader reader_;
};

class RealRuntime : public Runtime {
 public:
  RealRuntime(Loop& loop, Logger& log, const RuntimeOptions& options,
              std::unique_ptr<storage::FileSystem> files)
      : loop_(loop),
        log_(log),
        files_(std::move(files)),
        network_({loop,
                  log,
                  options.ciphers,
                  {[this](std::string frame) { member_->OnFrame(std::move(frame)); },
                   [this] { return member_->cluster(); }},
                  [this](const std::string& url) { member_->OnRefused(url); },
                  {}},
                 options.member.peer_urls.front().starts_with("https:")),
        turns_(loop, [this](Instant now) { return Turn(now); }) {}

  Status Open(const RuntimeOptions& options, const ServerOptions& server, Logger& audit) {
    for (const Url& url : options.listen_peer_urls) HOLDFAST_TRY(network_.ListenOn(url));
    auto member = Member::Open(options.member, server,
                               {network_, *files_, *log_worker_, *snapshot_worker_, *hasher_, log_,
                                audit, SecureRandomBytes, [this] { turns_.Wake(); }, WallClock,
                                options.tls, BootNow, Now, options.certificates},
                               Now());
    if (!member.ok()) return Unusable("data", options.data_dir, member.error());
    member_ = std::move(*member);
    turns_.Wake();
    if (options.backup_dir.empty()) return {};
    auto folder = OpenDirectory(options.backup_dir, DirectoryUse::kOwn);
    if (!folder.ok()) return Unusable("backup", options.backup_dir, folder.error());
    backups_.emplace(loop_, *member_, options, std::move(*folder));
    return {};
  }

  Service& service() override { return *member_; }
  std::unique_ptr<Service> AddReader(Loop& loop, Service& member) override {
    auto reader = std::make_unique<LoopReader>(loop, member, turns_);
    member_->AddReader(reader->link);
    return reader;
  }
  void Stop(std::function<void()> done) override {
    on_stopped_ = std::move(done);
    member_->Stop();
  }
  void RecheckPeers() override { network_.Recheck(); }

 private:
  Instant Turn(Instant now) {
    if (!member_) return kNever;
    // The turn in which the member enters a cluster writes its first files on this thread.
    std::optional<DiskWatchdog> watchdog;
    if (member_->entering()) watchdog.emplace(log_, "the data directory");
    const Instant due = member_->Turn(now);
    if (const Exit* exit = member_->exit()) {
      log_.Fault((exit->code == ExitCode::kRejoin ? "restarting: " : "exiting: ") + exit->reason);
      // Answers that this turn gave are still to be written.
      loop_.Defer([code = exit->code] { ExitProcess(code); });
      turns_.Stop();
    } else if (on_stopped_ && member_->stopped()) {
      loop_.Post(std::exchange(on_stopped_, {}));
    }
    return due;
  }

  Loop& loop_;
  Logger& log_;
  std::unique_ptr<storage::FileSystem> files_;
  PeerNetwork network_;
  TurnDriver turns_;
  std::function<void()> on_stopped_;
  std::unique_ptr<Worker> log_worker_ = StartWorker(loop_);
  std::unique_ptr<Worker> snapshot_worker_ = StartWorker(loop_);
  std::unique_ptr<Worker> hasher_ = StartWorker(loop_, /*background=*/true);
  std::unique_ptr<Member> member_;
  std::optional<Backups> backups_;
};
}  // namespace

Result<std::unique_ptr<Runtime>> Runtime::Start(Loop& loop, const RuntimeOptions& options,
                                                const ServerOptions& server, Logger& log,
                                                Logger& audit) {
  const DiskWatchdog watchdog(log,
                              "the data directory " + Quoted(options.data_dir) +
                                  (options.backup_dir.empty() ? "" : ", or the backup directory,"));
  auto files = OpenDataDirectory(options.data_dir, options.wal_dir, DirectoryUse::kOwn);
  if (!files.ok()) return Unusable("data", options.data_dir, files.error());
  auto runtime = std::make_unique<RealRuntime>(loop, log, options, std::move(*files));
  HOLDFAST_TRY(runtime->Open(options, server, audit));
  return std::unique_ptr<Runtime>(std::move(runtime));
}
}  // namespace holdfast
