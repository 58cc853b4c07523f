#include "core/io/log.h"

#include <fcntl.h>
#include <spdlog/async.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>

#include "core/base/text.h"
#include "core/io/loop.h"

namespace holdfast {
namespace {
constexpr Duration kRepeatWindow = 10s;
constexpr int kRepeatsPerWindow = 5;
constexpr std::size_t kMaxLinesTracked = 1024;
// Of each level but debug, so that a flood of warnings cannot hide an error.
constexpr int kLinesPerWindow = 100;

// Writes past stdio, whose lock a stuck write would hold against the rest of the process.
class DescriptorSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  ~DescriptorSink() override {
    for (const int descriptor : descriptors_) close(descriptor);
  }

  Status Add(const std::string& output) {
    const int descriptor =
        output == "stderr" || output == "default" ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
        : output == "stdout"
            ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
            : open(output.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) {
      const std::string cause = std::generic_category().message(errno);
      return Error(Code::kInvalidArgument, "cannot open the log " + Quoted(output) + ": " + cause);
    }
    descriptors_.push_back(descriptor);
    return {};
  }

  [[nodiscard]] std::size_t written() const { return written_; }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    for (const int descriptor : descriptors_) {
      for (std::string_view rest(line.data(), line.size()); !rest.empty();) {
        const ssize_t size = write(descriptor, rest.data(), rest.size());
        if (size < 0 && errno != EINTR) break;
        if (size > 0) rest.remove_prefix(static_cast<std::size_t>(size));
      }
    }
    ++written_;
  }
  void flush_() override {}

  std::vector<int> descriptors_;
  std::atomic<std::size_t> written_ = 0;
};

// A reader that goes away must not end the process.
void BlockBrokenPipeSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

// One call makes one line, whatever the text holds.
std::string Escaped(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out;
}

class AsyncLog final : public Log {
 public:
  AsyncLog(LogOptions options, std::shared_ptr<DescriptorSink> sink)
      : options_(std::move(options)),
        sink_(std::move(sink)),
        pool_(std::make_shared<spdlog::details::thread_pool>(options_.queue_lines, 1,
                                                             BlockBrokenPipeSignal)),
        logger_(std::make_shared<spdlog::async_logger>(
            "", sink_, pool_, spdlog::async_overflow_policy::overrun_oldest)) {
    logger_->set_level(spdlog::level::debug);
    logger_->set_pattern(options_.bare   ? "%v"
                         : options_.json ? R"({"ts":"%Y-%m-%dT%H:%M:%S.%fZ",%v})"
                                         : "%Y-%m-%dT%H:%M:%S.%eZ %v",
                         spdlog::pattern_time_type::utc);
  }

  ~AsyncLog() override {
    // Destroying the pool joins its thread, which may be stuck for good.
    if (!Flush(2s)) std::thread([pool = std::move(pool_)] {}).detach();
  }

  void Write(LogLevel level, std::string_view line) override {
    if (level < options_.level) return;
    const std::lock_guard lock(mutex_);
    if (options_.limit_repeats && IsExcess(level, line)) return;
    Submit(level, line);
    if (pool_->queue_size() < options_.queue_lines / 2) ReportDrops();
  }

  bool Flush(Duration limit) override {
    const Instant end = Now() + limit;
    std::unique_lock lock(mutex_);
    ReportRepeats();
    ReportExcess();
    ReportDrops();
    const std::size_t submitted = submitted_;
    lock.unlock();
    while (sink_->written() + pool_->overrun_counter() < submitted) {
      if (Now() >= end) return false;
      std::this_thread::sleep_for(1ms);
    }
    return true;
  }

 private:
  bool IsExcess(LogLevel level, std::string_view line) {
    const Instant now = Now();
    if (now >= window_end_) {
      ReportRepeats();
      ReportExcess();
      window_end_ = now + kRepeatWindow;
    }
    if (repeats_.size() >= kMaxLinesTracked) ReportRepeats();
    // Lines that differ, if only in a port number, pass the check for repeats.
    std::int64_t& count = by_level_[level];
    if (level != LogLevel::kDebug && count >= kLinesPerWindow) {
      ++count;
      return true;
    }
    if (++repeats_[{level, std::string(line)}] > kRepeatsPerWindow) return true;
    ++count;
    return false;
  }

  void ReportRepeats() {
    for (const auto& [line, count] : std::exchange(repeats_, {})) {
      if (count <= kRepeatsPerWindow) continue;
      Submit(line.first, fmt::format("{} ({} more times)", line.second, count - kRepeatsPerWindow));
    }
  }

  void ReportExcess() {
    for (const auto& [level, count] : std::exchange(by_level_, {})) {
      if (level == LogLevel::kDebug || count <= kLinesPerWindow) continue;
      Submit(level, fmt::format("{} more lines of this level were left out, being too many",
                                count - kLinesPerWindow));
    }
  }

  void ReportDrops() {
    const std::size_t dropped = pool_->overrun_counter();
    if (dropped == drops_reported_) return;
    Submit(LogLevel::kWarn, fmt::format("the log's output was too slow, and {} lines were dropped",
                                        dropped - std::exchange(drops_reported_, dropped)));
  }

  void Submit(LogLevel level, std::string_view line) {
    static constexpr std::array<std::string_view, 4> kNames{"debug", "info", "warn", "error"};
    const std::string_view name = kNames.at(static_cast<std::size_t>(level));
    std::string text;
    if (options_.bare) {
      text = Escaped(line);
    } else if (options_.json) {
      text = fmt::format(R"("level":"{}","msg":)", name);
      AppendJsonString(text, line);
    } else {
      text = fmt::format("{:5} {}", name, Escaped(line));
    }
    logger_->log(spdlog::level::info, text);
    ++submitted_;
  }

  const LogOptions options_;
  std::shared_ptr<DescriptorSink> sink_;
  std::shared_ptr<spdlog::details::thread_pool> pool_;
  std::shared_ptr<spdlog::async_logger> logger_;
  std::mutex mutex_;
  std::map<std::pair<LogLevel, std::string>, int> repeats_;
  std::map<LogLevel, std::int64_t> by_level_;
  Instant window_end_;
  std::size_t submitted_ = 0;
  std::size_t drops_reported_ = 0;
};
}  // namespace

Result<std::unique_ptr<Log>> OpenLog(const LogOptions& options) {
  auto sink = std::make_shared<DescriptorSink>();
  for (const std::string& output : options.outputs) HOLDFAST_TRY(sink->Add(output));
  return std::unique_ptr<Log>(std::make_unique<AsyncLog>(options, std::move(sink)));
}
}  // namespace holdfast
