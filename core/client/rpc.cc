#include "core/client/rpc.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

// Since 1.65, gRPC logs through Abseil.
#if GRPC_CPP_VERSION_MAJOR > 1 || GRPC_CPP_VERSION_MINOR >= 65
#define HOLDFAST_GRPC_USES_ABSL_LOG
#include <absl/log/globals.h>
#endif

#include <algorithm>
#include <cstdio>
#include <thread>

#include "core/api/errors.h"
#include "core/base/text.h"
#include "core/client/endpoint.h"

namespace holdfast::client {
namespace {
constexpr std::size_t kReadAheadBytes = std::size_t{1} << 20;
// Counted for each message, so that a flood of empty ones is bounded too.
constexpr std::size_t kMessageOverhead = 64;

grpc::ByteBuffer Buffer(const std::string& bytes) {
  grpc::Slice slice(bytes);
  return {&slice, 1};
}

// Takes the bytes over, so that a large message is not copied.
grpc::ByteBuffer Buffer(std::string&& bytes) {
  constexpr std::size_t kWorthKeeping = 4096;
  if (bytes.size() < kWorthKeeping) return Buffer(bytes);
  auto* kept = new std::string(std::move(bytes));
  grpc::Slice slice(
      kept->data(), kept->size(), [](void* owner) { delete static_cast<std::string*>(owner); },
      kept);
  return {&slice, 1};
}

// gRPC aborts the process on metadata that is not printable ASCII.
bool Printable(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

std::string Trailer(const grpc::ClientContext& context, const char* name) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find(name);
  return found == trailers.end() ? "" : std::string(found->second.data(), found->second.size());
}

// Failures reach the caller as errors, so gRPC's own account is wanted only before it aborts.
void LogFatalOnly() {
#ifdef HOLDFAST_GRPC_USES_ABSL_LOG
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  gpr_set_log_function([](gpr_log_func_args* line) {
    const std::string_view text = line->message;
    if (text.starts_with("assertion failed") || text.starts_with("ASSERTION FAILED")) {
      std::fprintf(stderr, "grpc: %s:%d: %s\n", line->file, line->line, line->message);
    }
  });
#endif
}
}  // namespace

grpc::CompletionQueue& Queue() {
  // Never destroyed: shutting gRPC down waits on its threads, and would only slow the exit.
  static grpc::CompletionQueue& queue = *[] {
    // Debian builds Abseil with this debugging aid on, where it takes a fifth of gRPC's time.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    LogFatalOnly();
    auto* made = new grpc::CompletionQueue;
    std::thread([made] {
      void* tag = nullptr;
      bool ok = false;
      while (made->Next(&tag, &ok)) static_cast<Completion*>(tag)->Complete(ok);
    }).detach();
    return made;
  }();
  return queue;
}

void LoopExecutor::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (loop_ == nullptr) return;
  loop_->Post([self = shared_from_this(), task = std::move(task)] {
    // Only the loop's thread writes loop_, so it may read it without the lock.
    if (self->loop_ != nullptr) task();
  });
}

void LoopExecutor::Close() {
  const std::lock_guard lock(mutex_);
  loop_ = nullptr;
}

void* Rpc::Step::Begin(Rpc& rpc) {
  rpc_ = rpc.shared_from_this();
  return static_cast<Completion*>(this);
}

void Rpc::Step::Complete(bool ok) {
  const std::shared_ptr<Rpc> rpc = rpc_;
  const std::lock_guard lock(rpc->mutex_);
  rpc_ = nullptr;
  (*rpc.*done_)(ok);
}

Rpc::Rpc(std::function<void()> wake, std::shared_ptr<std::atomic<std::size_t>> unsent)
    : wake_(std::move(wake)), unsent_(std::move(unsent)) {}

Rpc::~Rpc() { StopWriting(); }

void Rpc::Describe(const CallInfo& info) {
  const Credentials& caller = *info.credentials;
  if (!caller.token.empty()) {
    // No server issues such a token, so a stand-in earns the same refusal.
    context_.AddMetadata("token", Printable(caller.token) ? caller.token : "unprintable");
  } else if (!caller.user.empty()) {
    context_.AddMetadata("authorization",
                         "Basic " + absl::Base64Escape(caller.user + ":" + caller.password));
  }
  if (info.require_leader) context_.AddMetadata("hasleader", "true");
  if (info.deadline != kNever) {
    const Duration left = std::min<Duration>(info.deadline - Now(), 24h * 365);
    context_.set_deadline(std::chrono::system_clock::now() + left);
  }
}

void Rpc::Start(const std::shared_ptr<grpc::Channel>& channel, const Call& call) {
  const std::lock_guard lock(mutex_);
  channel_ = channel;
  Describe(call.info());
  const MethodInfo& method = InfoOf(call.info().method);
  const std::string path(method.path);
  grpc::GenericStub stub(channel);
  if (method.shape == CallShape::kUnary) {
    unary_ = stub.PrepareUnaryCall(&context_, path, Buffer(call.request()), &Queue());
    unary_->StartCall();
    unary_->Finish(&incoming_, &status_, finish_.Begin(*this));
    return;
  }
  if (method.shape == CallShape::kServerStream) {
    *unsent_ += call.request().size();
    outbox_.push_back(call.request());
    close_wanted_ = true;
  }
  stream_ = stub.PrepareCall(&context_, path, &Queue());
  stream_->StartCall(start_.Begin(*this));
}

void Rpc::Write(std::string_view message) {
  const std::lock_guard lock(mutex_);
  if (writes_over_ || close_wanted_) return;
  *unsent_ += message.size();
  outbox_.emplace_back(message);
  WriteMore();
}

void Rpc::CloseWrites() {
  const std::lock_guard lock(mutex_);
  close_wanted_ = true;
  WriteMore();
}

void Rpc::Cancel() {
  const std::lock_guard lock(mutex_);
  StopWriting();
  if (channel_ != nullptr && !finished_) context_.TryCancel();
}

std::optional<std::string> Rpc::Take() {
  const std::lock_guard lock(mutex_);
  if (inbox_.empty()) {
    woken_ = false;
    return std::nullopt;
  }
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  inbox_bytes_ -= message.size() + kMessageOverhead;
  ReadMore();
  return message;
}

std::optional<Rpc::Ending> Rpc::ending() {
  const std::lock_guard lock(mutex_);
  if (!finished_ || !inbox_.empty()) return std::nullopt;
  std::uint32_t stale_ms = 0;
  if (!absl::SimpleAtoi(Trailer(context_, "holdfast-staleness-ms"), &stale_ms)) stale_ms = 0;
  return Ending{Outcome(), std::chrono::milliseconds(stale_ms)};
}

Status Rpc::Outcome() const {
  if (status_.ok()) return {};
  const std::string message = status_.error_message();
  const Code code = status_.error_code() > grpc::StatusCode::UNAUTHENTICATED
                        ? Code::kUnknown
                        : static_cast<Code>(status_.error_code());
  // gRPC reports its own failures as it does the server's, so only the words tell them apart.
  if (!message.starts_with("etcdserver:") && !message.starts_with("holdfast:")) {
    if (code == Code::kDeadlineExceeded) return errors::kDeadlineExceeded;
    if (code != Code::kCancelled && channel_->GetState(false) != GRPC_CHANNEL_READY &&
        (code == Code::kUnavailable || code == Code::kUnknown || code == Code::kInternal)) {
      return errors::kConnectionLost.Because(message);
    }
  }
  const std::string detail = Trailer(context_, "holdfast-detail");
  return Error(code, message, PercentDecoded(detail).value_or(detail));
}

void Rpc::OnStarted(bool ok) {
  if (!ok) return OnRead(false);
  open_ = true;
  WriteMore();
  ReadMore();
}

void Rpc::OnRead(bool ok) {
  if (!ok) {
    open_ = false;
    StopWriting();
    stream_->Finish(&status_, finish_.Begin(*this));
    return;
  }
  Receive();
  ReadMore();
  Wake();
}

void Rpc::OnWritten(bool ok) {
  // After a failed write, the read fails too and brings the reason.
  if (!ok) StopWriting();
  WriteMore();
}

void Rpc::OnFinished(bool /*ok*/) {
  if (unary_ != nullptr && status_.ok()) Receive();
  finished_ = true;
  woken_ = false;
  Wake();
}

void Rpc::ReadMore() {
  if (open_ && !read_.busy() && inbox_bytes_ < kReadAheadBytes) {
    stream_->Read(&incoming_, read_.Begin(*this));
  }
}

void Rpc::WriteMore() {
  if (!open_ || writes_over_ || write_.busy()) return;
  if (!outbox_.empty()) {
    *unsent_ -= outbox_.front().size();
    const grpc::ByteBuffer message = Buffer(std::move(outbox_.front()));
    outbox_.pop_front();
    stream_->Write(message, write_.Begin(*this));
  } else if (close_wanted_) {
    writes_over_ = true;
    stream_->WritesDone(write_.Begin(*this));
  }
}

void Rpc::StopWriting() {
  writes_over_ = true;
  for (const std::string& message : outbox_) *unsent_ -= message.size();
  outbox_.clear();
}

void Rpc::Receive() {
  std::vector<grpc::Slice> slices;
  std::string& message = inbox_.emplace_back();
  message.reserve(incoming_.Length());
  if (incoming_.Dump(&slices).ok()) {
    for (const grpc::Slice& slice : slices) {
      message.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
  }
  incoming_.Clear();
  inbox_bytes_ += message.size() + kMessageOverhead;
}

void Rpc::Wake() {
  if (!std::exchange(woken_, true)) wake_();
}
}  // namespace holdfast::client
