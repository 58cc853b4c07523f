#pragma once
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "core/client/completion_queue.h"

namespace holdfast::client {
// One gRPC call, shared by a loop and the queue's thread. That thread starts the next read or write
// itself, so a stream does not pay a hand-over for each message. Private to this module.
class Rpc : public std::enable_shared_from_this<Rpc> {
 public:
  struct Ending {
    Status status;
    Duration staleness{};
  };

  // `wake` runs on the queue's thread when there is news since the last empty-handed Take.
  // `unsent` counts the bytes that wait to be written.
  Rpc(std::function<void()> wake, std::shared_ptr<std::atomic<std::size_t>> unsent);
  ~Rpc();

  // Write and CloseWrites may come before Start.
  void Start(const std::shared_ptr<grpc::Channel>& channel, const Call& call);
  void Write(std::string_view message);
  void CloseWrites();
  void Cancel();

  // The next message, if one has arrived.
  std::optional<std::string> Take();
  // How the call ended, once it has and every message has been taken.
  std::optional<Ending> ending();

 private:
  // A kind of operation, of which one is outstanding at most. It keeps the Rpc alive meanwhile.
  class Step final : public Completion {
   public:
    explicit Step(void (Rpc::*done)(bool)) : done_(done) {}
    void* Begin(Rpc& rpc);
    void Complete(bool ok) override;
    [[nodiscard]] bool busy() const { return rpc_ != nullptr; }

   private:
    void (Rpc::*done_)(bool);
    std::shared_ptr<Rpc> rpc_;
  };

  // All of these hold the mutex.
  void Describe(const CallInfo& info);
  void OnStarted(bool ok);
  void OnRead(bool ok);
  void OnWritten(bool ok);
  void OnFinished(bool ok);
  void ReadMore();
  void WriteMore();
  void StopWriting();
  void Receive();
  void Wake();
  [[nodiscard]] Status Outcome() const;

  std::function<void()> wake_;
  std::shared_ptr<std::atomic<std::size_t>> unsent_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;  // Owns the memory of the two below, so it must outlive them.
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> unary_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  Step start_{&Rpc::OnStarted};
  Step read_{&Rpc::OnRead};
  Step write_{&Rpc::OnWritten};
  Step finish_{&Rpc::OnFinished};
  grpc::ByteBuffer incoming_;
  grpc::Status status_;
  std::deque<std::string> inbox_;
  std::deque<std::string> outbox_;
  std::size_t inbox_bytes_ = 0;
  bool open_ = false;  // Between the start of a stream and the end of its messages.
  bool close_wanted_ = false;
  bool writes_over_ = false;
  bool finished_ = false;
  bool woken_ = false;
};
}  // namespace holdfast::client
