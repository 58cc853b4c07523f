#pragma once
#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/member/member.h"
#include "core/raft/raft.h"
#include "core/server/base/options.h"
#include "core/server/reads/thread_reader.h"
#include "core/state/store/store.h"
#include "tests/sim/fake_disk.h"
#include "tests/sim/scheduler.h"

namespace holdfast::sim {
// A machine with a disk, which may be running a member. As a Service it is that member's client
// port: calls fail while it is down, wait while it is paused, and are cut off when it dies.
class Host : public Service, private Logger {
 public:
  Host(Scheduler& scheduler, Network& network, MemberOptions member_options,
       ServerOptions frontend_options);
  ~Host() override;

  // False if the member refuses to, with the reason in `refusal`.
  bool Start();
  // SIGKILL, at any point of a write. What it wrote stays in the kernel's cache.
  void Kill();
  void CutPower();
  // Kills it, and empties its disk.
  void Wipe();
  // SIGTERM. It is down once it has stopped.
  void Terminate();
  void Pause(Duration time);
  void JumpClock(Duration forward) { clock_offset_ += forward; }

  void Serve(CallPtr call) override;
  // Runs `work` in the member's process: now, when a pause ends, or never if it dies first.
  template <typename Work>
  void Run(Work work) {
    if (!up()) return;
    if (paused()) return Later(paused_until_ - scheduler_.now(), std::move(work));
    work();
  }

  [[nodiscard]] bool up() const { return member_ != nullptr; }
  [[nodiscard]] bool terminating() const { return terminating_; }
  [[nodiscard]] bool paused() const { return scheduler_.now() < paused_until_; }
  [[nodiscard]] Member& member() { return *member_; }
  [[nodiscard]] const std::string& url() const { return options.peer_urls.front(); }
  [[nodiscard]] bool Logged(std::string_view text) const;
  // Since when its process has run with no pause.
  [[nodiscard]] Instant running_since() const { return std::max(started_, paused_until_); }
  [[nodiscard]] Instant started() const { return started_; }
  // When its disk was last empty.
  [[nodiscard]] Instant emptied() const { return emptied_; }
  // The cluster of its data directory, even if that is fenced or the process has ended. Or zero.
  [[nodiscard]] ClusterId cluster_id() const { return cluster_id_; }

  // What the checks read of a member.
  struct View {
    ClusterId cluster;
    MemberId id;
    std::uint64_t incarnation;
    const raft::Raft& raft;
    LogIndex applied;
    bool repairing;
    bool deleting;
    bool unconfirmed_copy;  // Its state is a peer's copy, and has matched no other peer's yet.
  };
  // Nothing unless it is up and has entered a cluster, which store() also needs.
  [[nodiscard]] std::optional<View> view() const;
  Store& store();

  MemberOptions options;
  ServerOptions frontend;
  FakeDisk disk;
  // What a job on the disk takes. While `disk_stuck`, none finishes.
  Duration least_sync = 200us;
  Duration most_sync = 2ms;
  bool disk_stuck = false;
  Duration time_per_megabyte{};  // What a job takes besides, for what it writes.

  // The share of its calls that come through an I/O thread, and how late that thread may run.
  std::uint64_t percent_on_io_thread = 50;
  Duration most_io_thread_delay = 60us;
  std::uint64_t most_work = 0;  // Of any turn so far, as WorkCounter counts it.

  Duration wall_clock_offset{};
  bool retired = false;      // The operator has taken it out of service for good.
  std::optional<Exit> exit;  // How its last run ended, if by itself.
  std::string refusal;
  std::function<void()> after_turn;
  std::function<void()> after_death;

 private:
  class FakeWorker;
  void Write(LogLevel level, std::string_view line) override;
  template <typename Work>
  void Later(Duration delay, Work work) {
    scheduler_.After(delay, [this, life = life_, work = std::move(work)]() mutable {
      if (life == life_) Run(std::move(work));
    });
  }
  void Wake();
  void Turn();
  void StartReader();
  void WakeReader();
  void ReaderTurn();
  void CheckWork(std::uint64_t before);

  Scheduler& scheduler_;
  Network& network_;
  std::vector<std::unique_ptr<FakeWorker>> workers_;
  std::unique_ptr<Member> member_;
  std::unique_ptr<ThreadReader> reader_;
  bool reader_woken_ = false;
  Instant reader_timer_at_ = kNever;
  std::vector<std::weak_ptr<Call>> calls_;
  std::deque<std::string> log_;
  std::uint64_t life_ = 0;  // Events from earlier lives are void.
  Instant started_;
  Instant emptied_;
  ClusterId cluster_id_{};
  Instant paused_until_;
  Instant timer_at_ = kNever;
  Duration clock_offset_{};
  bool woken_ = false;
  bool terminating_ = false;
};

// Whether a member has that host's peer URL.
bool Lists(const Membership& membership, const Host& host);
}  // namespace holdfast::sim
