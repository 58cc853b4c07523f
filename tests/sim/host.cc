#include "tests/sim/host.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/bytes.h"
#include "core/state/mvcc/work_counter.h"
#include "core/storage/identity_file.h"
#include "tests/sim/member_inspector.h"

namespace holdfast::sim {
namespace {
// A few milliseconds on a real machine.
constexpr std::uint64_t kMaxTurnWork = 40000;

Error ConnectionLost() { return {Code::kUnavailable, "connection lost"}; }
}  // namespace

class Host::FakeWorker : public Worker {
 public:
  FakeWorker(Host& host, bool on_disk) : host_(host), on_disk_(on_disk) {}

  void Run(std::function<void()> job, std::function<void()> done) override {
    queue_.emplace_back(std::move(job), std::move(done));
    if (queue_.size() == 1) Schedule();
  }
  // The job under way gets as far as the disk lets it.
  void Interrupt() {
    if (!queue_.empty()) queue_.front().first();
  }

 private:
  void Schedule() {
    const Duration time =
        on_disk_ ? host_.scheduler_.random.Between(host_.least_sync, host_.most_sync) : 1ms;
    const Instant now = host_.scheduler_.now();
    host_.Later(std::max(now, busy_until_) - now + time, [this] { Finish(); });
  }
  void Finish() {
    if (on_disk_ && host_.disk_stuck) return host_.Later(20ms, [this] { Finish(); });
    const auto [job, done] = std::move(queue_.front());
    queue_.pop_front();
    const std::uint64_t before = host_.disk.written_bytes;
    job();
    const auto written = static_cast<std::int64_t>(host_.disk.written_bytes - before);
    const Duration writing = host_.time_per_megabyte * written / 1'000'000;
    busy_until_ = host_.scheduler_.now() + writing;
    if (!queue_.empty()) Schedule();
    writing == Duration() ? done() : host_.Later(writing, done);
  }

  Host& host_;
  bool on_disk_;
  Instant busy_until_;
  std::deque<std::pair<std::function<void()>, std::function<void()>>> queue_;
};

Host::Host(Scheduler& scheduler, Network& network, MemberOptions member_options,
           ServerOptions frontend_options)
    : options(std::move(member_options)),
      frontend(frontend_options),
      scheduler_(scheduler),
      network_(network),
      emptied_(scheduler.now()),
      clock_offset_(scheduler.random.Between(0s, 1000s)) {}

Host::~Host() {
  after_death = nullptr;
  Kill();
}

void Host::Write(LogLevel /*level*/, std::string_view line) {
  // The lines of the audit log would crowd all else out of the trace.
  if (!line.starts_with("{\"event\"")) scheduler_.Trace(fmt::format("{}: {}", options.name, line));
  log_.emplace_back(line);
  if (log_.size() > 1000) log_.pop_front();
}

bool Host::Logged(std::string_view text) const {
  return std::ranges::any_of(
      log_, [&](const std::string& line) { return line.find(text) != std::string::npos; });
}

std::optional<Host::View> Host::view() const {
  if (!up() || MemberInspector(*member_).replica == nullptr) return std::nullopt;
  const RaftNode& node = MemberInspector(*member_).node();
  const raft::Raft& raft = node.raft();
  return View{member_->cluster(),
              raft.self(),
              raft.incarnation(),
              raft,
              raft.applied(),
              node.corrupt(),
              MemberInspector(*member_).machine().deleting(),
              node.copied_from() != kNoMember};
}

bool Lists(const Membership& membership, const Host& host) {
  return std::ranges::any_of(membership.members, [&](const MemberInfo& member) {
    return member.peer_urls.front() == host.url();
  });
}

Store& Host::store() { return MemberInspector(*member_).machine().store(); }

bool Host::Start() {
  if (up()) return true;
  exit.reset();
  workers_.clear();
  for (const bool on_disk : {true, true, false})
    workers_.push_back(std::make_unique<FakeWorker>(*this, on_disk));
  const auto random_bytes = [this](std::size_t size) {
    std::string bytes;
    while (bytes.size() < size) AppendFixed(bytes, scheduler_.random.Next());
    return bytes.substr(0, size);
  };
  Logger& log = *this;
  auto member = Member::Open(
      options, frontend,
      {network_, disk, *workers_[0], *workers_[1], *workers_[2], log, log, random_bytes,
       [this] { Wake(); }, [this] { return scheduler_.wall_time() + wall_clock_offset; }, nullptr,
       [this] { return BootTime(scheduler_.now().time_since_epoch()); }},
      scheduler_.now() + clock_offset_);
  woken_ = false;
  if (!member.ok()) {
    ++life_;
    refusal = member.error().message;
    Fault("cannot start: " + refusal);
    return false;
  }
  member_ = std::move(*member);
  StartReader();
  started_ = scheduler_.now();
  const auto identity = storage::ReadIdentity(disk);
  cluster_id_ = identity.ok() && *identity ? (*identity)->cluster : ClusterId{};
  Wake();
  return true;
}

void Host::Kill() {
  if (!up()) return;
  Info("down");
  disk.DieAfter(disk_stuck ? 0 : scheduler_.random.Below(5));
  for (auto& worker : workers_) worker->Interrupt();
  disk.DieAfter(std::nullopt);
  for (const std::weak_ptr<Call>& weak : std::exchange(calls_, {})) {
    if (const CallPtr call = weak.lock()) call->Finish(ConnectionLost());
  }
  reader_.reset();
  member_.reset();
  ++life_;
  paused_until_ = {};
  terminating_ = false;
  timer_at_ = kNever;
  if (after_death) after_death();
}

void Host::CutPower() {
  Kill();
  disk.CutPower(scheduler_.random);
}

void Host::Wipe() {
  Kill();
  Info("wiped");
  disk.Wipe();
  emptied_ = scheduler_.now();
  cluster_id_ = {};
}

void Host::Terminate() {
  terminating_ = up();
  Run([this] { member_->Stop(); });
}

void Host::Pause(Duration time) {
  if (up()) paused_until_ = std::max(paused_until_, scheduler_.now() + time);
}

void Host::Serve(CallPtr call) {
  if (!up()) return call->Finish(Error(Code::kUnavailable, "connection refused"));
  if (calls_.size() % 64 == 63)
    std::erase_if(calls_, [](const auto& weak) { return weak.expired(); });
  calls_.push_back(call);
  Run([this, call] {
    if (call->done()) return;
    scheduler_.random.Percent(percent_on_io_thread) ? reader_->Serve(call) : member_->Serve(call);
  });
}

void Host::Wake() {
  if (!std::exchange(woken_, true)) Later(scheduler_.random.Between(5us, 60us), [this] { Turn(); });
}

void Host::StartReader() {
  reader_woken_ = false;
  reader_timer_at_ = kNever;
  const auto link = std::make_shared<ReaderLink>([this] { WakeReader(); }, [this] { Wake(); });
  reader_ = std::make_unique<ThreadReader>(link, *member_, [this] { WakeReader(); });
  member_->AddReader(link);
}

void Host::WakeReader() {
  if (std::exchange(reader_woken_, true)) return;
  Later(scheduler_.random.Between(5us, most_io_thread_delay), [this] { ReaderTurn(); });
}

void Host::ReaderTurn() {
  reader_woken_ = false;
  const std::uint64_t work = WorkCounter::count();
  const Instant due = reader_->Turn(scheduler_.now() + clock_offset_) - clock_offset_;
  CheckWork(work);
  if (due >= reader_timer_at_) return;
  reader_timer_at_ = due;
  Later(due - scheduler_.now(), [this, due] {
    if (reader_timer_at_ != due) return;
    reader_timer_at_ = kNever;
    WakeReader();
  });
}

void Host::CheckWork(std::uint64_t before) {
  const std::uint64_t work = WorkCounter::count() - before;
  most_work = std::max(most_work, work);
  if (work > kMaxTurnWork) {
    scheduler_.Violation(fmt::format("one turn of {} handled {} records", options.name, work));
  }
}

void Host::Turn() {
  woken_ = false;
  const bool replays = member_->entering();
  const std::uint64_t work = WorkCounter::count();
  const Instant due = member_->Turn(scheduler_.now() + clock_offset_) - clock_offset_;
  if (!replays) CheckWork(work);
  if (const std::optional<View> inside = view()) cluster_id_ = inside->cluster;
  if (after_turn) after_turn();
  if (member_->exit() != nullptr) {
    exit = *member_->exit();
    Fault("exiting: " + exit->reason);
  }
  if (exit || member_->stopped()) {
    Kill();
    if (exit && exit->code == ExitCode::kRejoin) Start();
    return;
  }
  if (due >= timer_at_) return;
  timer_at_ = due;
  Later(due - scheduler_.now(), [this, due] {
    if (timer_at_ != due) return;
    timer_at_ = kNever;
    Wake();
  });
}
}  // namespace holdfast::sim
