#include "core/io/loop.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ctime>

#include "core/io/loop_impl.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

namespace holdfast {
namespace asio = boost::asio;
using boost::system::error_code;

namespace {
constexpr std::size_t kMaxSpareBuffers = 32;
constexpr std::size_t kMaxSpareBytes = std::size_t{512} * 1024;

void AwaitSignal(asio::signal_set& set, std::function<void()> handler) {
  set.async_wait([&set, handler = std::move(handler)](const error_code& error, int) {
    if (error) return;
    AwaitSignal(set, handler);
    handler();
  });
}

class ThreadWorker final : public Worker {
 public:
  ThreadWorker(Loop& loop, bool background) : loop_(loop) {
    // About a quarter of a contested core. At 19, a busy host would make each login time out.
    constexpr int kNiceness = 5;
    if (!background) return;
    asio::post(thread_, [] {
      setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()),
                  getpriority(PRIO_PROCESS, 0) + kNiceness);
    });
  }
  ~ThreadWorker() override { *alive_ = false; }

  void Run(std::function<void()> job, std::function<void()> done) override {
    asio::post(thread_, [this, job = std::move(job), done = std::move(done)]() mutable {
      std::exchange(job, nullptr)();
      asio::post(loop_.impl().io, [alive = alive_, done = std::move(done)] {
        if (*alive && done) done();
      });
    });
  }

 private:
  Loop& loop_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);  // Read on the loop alone.
  asio::thread_pool thread_{1};  // Last, so that it is joined first.
};
}  // namespace

Instant Now() { return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now()); }

BootTime BootNow() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return BootTime(now.tv_sec * 1s + std::chrono::floor<Duration>(now.tv_nsec * 1ns));
}

// Asio queues a posted handler behind those of every socket that was ready with this one.
void Loop::Impl::ScheduleEndOfTurn() {
  if (!std::exchange(end_scheduled, true)) asio::post(io, [this] { EndTurn(); });
}

void Loop::Impl::EndTurn() {
  // One poll reports 128 sockets. When thousands are ready, a peer's may be behind them all.
  constexpr std::size_t kFlood = 64;
  constexpr int kMaxExtraPolls = 64;
  if (std::exchange(put_off, 0) >= kFlood && ++extra_polls <= kMaxExtraPolls) {
    return asio::post(io, [this] { EndTurn(); });
  }
  spent = {};
  RunDeferred();
  RunPostponed();
  RunHangUps();
  RunDeferred();
  // What OnDrained writes waits for the next turn, or one fast reader could keep the loop.
  flushing.swap(dirty);
  for (auto& output : flushing) {
    output->CanWait() ? RunIfFree([due = std::move(output)] { due->Flush(); }) : output->Flush();
  }
  flushing.clear();
  spent = {};
  put_off = 0;
  extra_polls = 0;
  end_scheduled = false;
  if (!deferred.empty() || !postponed.empty() || !hang_ups.empty() || !dirty.empty())
    ScheduleEndOfTurn();
}

void Loop::Impl::RunDeferred() {
  while (!deferred.empty()) {
    running.swap(deferred);
    for (auto& [task, can_wait] : running) can_wait ? RunIfFree(std::move(task)) : task();
    running.clear();
  }
}

// Short turns keep a quiet loop quick to answer, and an equal share keeps long work going on a busy
// one.
void Loop::Impl::RunPostponed() {
  constexpr Duration kLeast = 200us;
  if (postponed.empty()) return;
  const Instant start = Now();
  const Instant end = start + std::clamp<Duration>(start - postponed_ran, kLeast, kClientTime);
  for (postponed_ran = start; !postponed.empty() && postponed_ran < end; postponed_ran = Now()) {
    const std::function<void()> task = std::move(postponed.front());
    postponed.pop_front();
    task();
  }
}

void Loop::Impl::HangUpLater(std::function<void()> task) {
  hang_ups.push_back(std::move(task));
  ScheduleEndOfTurn();
}

// The share grows with the queue, which therefore keeps up with any rate.
void Loop::Impl::RunHangUps() {
  constexpr std::size_t kLeast = 16;
  constexpr std::size_t kTurnsToEmpty = 64;
  std::size_t left = std::max(kLeast, hang_ups.size() / kTurnsToEmpty);
  for (; left > 0 && !hang_ups.empty(); --left) {
    const std::function<void()> task = std::move(hang_ups.front());
    hang_ups.pop_front();
    task();
  }
}

void Loop::Impl::RunBulk() {
  constexpr Duration kQuietAfter = 20ms;
  constexpr int kRestFactor = 4;
  if (bulk.front()) {
    const Instant start = Now();
    std::exchange(bulk.front(), nullptr)();
    if (std::exchange(requested, false)) bulk_paced_until = start + kQuietAfter;
    const Instant end = Now();
    const Duration rest =
        end < bulk_paced_until ? std::min(kRestFactor * (end - start), kClientTime) : Duration();
    bulk_timer.expires_at(end + rest);
    return bulk_timer.async_wait([this](const error_code& error) {
      if (!error) RunBulk();
    });
  }
  bulk.pop_front();
  if (!bulk.empty()) RunBulk();
}

void Loop::Impl::FlushLater(std::shared_ptr<Flushable> output) {
  dirty.push_back(std::move(output));
  ScheduleEndOfTurn();
}

void Loop::Impl::Borrow(std::string& buffer) {
  if (!buffer.empty() || spare_buffers.empty()) return;
  buffer.swap(spare_buffers.back());
  spare_buffers.pop_back();
}

void Loop::Impl::GiveBack(std::string& buffer) {
  std::string taken;
  taken.swap(buffer);
  const bool useful = taken.capacity() > buffer.capacity() && taken.capacity() <= kMaxSpareBytes;
  if (!useful || spare_buffers.size() >= kMaxSpareBuffers) return;
  taken.clear();
  spare_buffers.push_back(std::move(taken));
}

Loop::Loop() : impl_(std::make_unique<Impl>()) {}

Loop::~Loop() = default;

void Loop::Run() {
  auto guard = asio::make_work_guard(impl_->io);
  impl_->io.run();
  // Releasing the last work stops the context, which would end the next Run at once.
  guard.reset();
  impl_->io.restart();
}

void Loop::Stop() { impl_->io.stop(); }

void Loop::Post(std::function<void()> task) { asio::post(impl_->io, std::move(task)); }

void Loop::Defer(std::function<void()> task) {
  impl_->deferred.push_back({std::move(task), false});
  impl_->ScheduleEndOfTurn();
}

void Loop::DeferIfFree(std::function<void()> task) {
  impl_->deferred.push_back({std::move(task), true});
  impl_->ScheduleEndOfTurn();
}

void Loop::Postpone(std::function<void()> task) {
  impl_->postponed.push_back(std::move(task));
  impl_->ScheduleEndOfTurn();
}

void Loop::PostponeBulk(std::function<void()> task) {
  impl_->bulk.push_back(std::move(task));
  if (impl_->bulk.size() == 1) Postpone([this] { impl_->RunBulk(); });
}

void Loop::NoteRequest() { impl_->requested = true; }

void Loop::OnSignal(int number, std::function<void()> handler) {
  AwaitSignal(impl_->signals.emplace_back(impl_->io, number), std::move(handler));
}

// Moving a timer later costs nothing: it wakes at the old time, and only then waits for the rest.
struct Timer::Impl : std::enable_shared_from_this<Impl> {
  Impl(Loop& loop, std::function<void()> callback)
      : timer(loop.impl().io), fire(std::move(callback)) {}

  void Arm() {
    if (when >= armed_for) return;
    armed_for = when;
    timer.expires_at(std::clamp(when, Instant{}, Now() + 24h));  // Nanoseconds would overflow.
    timer.async_wait([self = shared_from_this(), wait = ++waits](const error_code&) {
      if (wait == self->waits) self->Wake();
    });
  }

  void Wake() {
    armed_for = kNever;
    if (when > Now()) return Arm();
    when = kNever;
    fire();
  }

  asio::steady_timer timer;
  std::function<void()> fire;
  Instant when = kNever;
  Instant armed_for = kNever;
  std::uint64_t waits = 0;
};

Timer::Timer(Loop& loop, std::function<void()> fire)
    : impl_(std::make_shared<Impl>(loop, std::move(fire))) {}

Timer::~Timer() {
  ++impl_->waits;
  impl_->timer.cancel();
}

void Timer::Set(Instant when) {
  impl_->when = when;
  impl_->Arm();
}

std::unique_ptr<Worker> StartWorker(Loop& loop, bool background) {
  return std::make_unique<ThreadWorker>(loop, background);
}
}  // namespace holdfast
