#include "core/runtime/runtime.h"

#include <csignal>

#include "core/member/member.h"
#include "core/runtime/backups.h"
#include "core/runtime/directory.h"
#include "core/runtime/disk_watchdog.h"
#include "core/runtime/exit_process.h"
#include "core/runtime/peer_network.h"
#include "core/runtime/secure_random.h"
#include "core/runtime/wall_clock.h"

namespace holdfast {
namespace {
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
        timer_(loop, [this] {
          timer_at_ = kNever;
          Wake();
        }) {}

  Status ListenForPeers(const std::vector<Url>& urls) {
    for (const Url& url : urls) HOLDFAST_TRY(network_.ListenOn(url));
    return {};
  }

  Status OpenMember(MemberOptions options, const ServerOptions& server, Logger& audit) {
    auto member = Member::Open(std::move(options), server,
                               {network_, *files_, *log_worker_, *snapshot_worker_, *hasher_, log_,
                                audit, SecureRandomBytes, [this] { Wake(); }, WallClock},
                               Now());
    HOLDFAST_TRY(member);
    member_ = std::move(*member);
    Wake();
    return {};
  }

  Status StartBackups(const RuntimeOptions& options) {
    auto backups = Backups::Start(loop_, *member_, options);
    HOLDFAST_TRY(backups);
    backups_ = std::move(*backups);
    return {};
  }

  Service& service() override { return *member_; }
  void Stop(std::function<void()> done) override {
    on_stopped_ = std::move(done);
    member_->Stop();
  }
  void RecheckPeers() override { network_.Recheck(); }

 private:
  void Wake() {
    if (std::exchange(woken_, true)) return;
    // A turn that asks for another must first let the sockets have theirs.
    if (in_turn_) {
      loop_.Post([this] { loop_.Defer([this] { Turn(); }); });
    } else {
      loop_.Defer([this] { Turn(); });
    }
  }

  void Turn() {
    woken_ = false;
    if (!member_) return;
    in_turn_ = true;
    const Instant now = Now();
    // The turn in which the member enters a cluster writes its first files on this thread.
    std::optional<DiskWatchdog> watchdog;
    if (member_->entering()) watchdog.emplace(log_, "the data directory");
    const Instant due = member_->Turn(now);
    if (due <= now) Wake();
    in_turn_ = false;
    if (const Exit* exit = member_->exit()) {
      log_.Fault((exit->code == ExitCode::kRejoin ? "restarting: " : "exiting: ") + exit->reason);
      // Answers that this turn gave are still to be written.
      loop_.Defer([code = exit->code] { ExitProcess(code); });
      woken_ = true;
      return;
    }
    // A timer that fires early costs one idle turn, which is less than setting it in every turn.
    if (due > now && due < timer_at_) {
      timer_at_ = due;
      timer_.Set(due);
    }
    if (on_stopped_ && member_->stopped()) loop_.Post(std::exchange(on_stopped_, {}));
  }

  Loop& loop_;
  Logger& log_;
  std::unique_ptr<storage::FileSystem> files_;
  PeerNetwork network_;
  Timer timer_;
  Instant timer_at_ = kNever;
  bool woken_ = false;
  bool in_turn_ = false;
  std::function<void()> on_stopped_;
  std::unique_ptr<Worker> log_worker_ = StartWorker(loop_);
  std::unique_ptr<Worker> snapshot_worker_ = StartWorker(loop_);
  std::unique_ptr<Worker> hasher_ = StartWorker(loop_, /*background=*/true);
  std::unique_ptr<Member> member_;
  std::unique_ptr<Backups> backups_;
};
}  // namespace

Result<std::unique_ptr<Runtime>> Runtime::Start(Loop& loop, RuntimeOptions options,
                                                const ServerOptions& server, Logger& log,
                                                Logger& audit) {
  const auto unusable = [&](const Error& error) {
    return Error(error.code, "the data directory " + Quoted(options.data_dir) +
                                 " cannot be used: " + error.ToString());
  };
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files then reads as a full disk.
  auto watchdog =
      std::make_unique<DiskWatchdog>(log, "the data directory " + Quoted(options.data_dir));
  auto files = OpenDirectory(options.data_dir, DirectoryUse::kOwn);
  if (!files.ok()) return unusable(files.error());
  auto runtime = std::make_unique<RealRuntime>(loop, log, options, std::move(*files));
  HOLDFAST_TRY(runtime->ListenForPeers(options.listen_peer_urls));
  const Status opened = runtime->OpenMember(std::move(options.member), server, audit);
  if (!opened.ok()) return unusable(opened.error());
  watchdog.reset();
  if (!options.backup_dir.empty()) {
    const DiskWatchdog backups(log, "the backup directory " + Quoted(options.backup_dir));
    HOLDFAST_TRY(runtime->StartBackups(options));
  }
  return std::unique_ptr<Runtime>(std::move(runtime));
}
}  // namespace holdfast
