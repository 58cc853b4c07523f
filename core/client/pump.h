#pragma once
#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/io/loop.h"

// The way from gRPC's completions to a loop. Private to this room.
namespace holdfast::client {
// The tag of every operation on Queue().
class Completion {
 public:
  // Runs on the queue's thread.
  virtual void Complete(bool ok) = 0;

 protected:
  ~Completion() = default;
};

// The process's one queue, which a thread of its own drains from first use until exit.
grpc::CompletionQueue& Queue();

// Carries tasks from any thread to a loop, with one wake-up for all that gather meanwhile.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  explicit Mailbox(Loop& loop) : loop_(&loop) {}

  void Post(std::function<void()> task);
  // On the loop. No task runs after it, and the loop is not touched again.
  void Close();

 private:
  void Drain();

  std::mutex mutex_;
  Loop* loop_;
  std::vector<std::function<void()>> tasks_;
};
}  // namespace holdfast::client
