#pragma once
#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <mutex>

#include "core/io/loop.h"

// The way from gRPC's completions to a loop. Private to this module.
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

// Carries tasks from any thread to a loop, which may be gone before that thread is done.
class LoopExecutor : public std::enable_shared_from_this<LoopExecutor> {
 public:
  explicit LoopExecutor(Loop& loop) : loop_(&loop) {}

  void Post(std::function<void()> task);
  // On the loop. No task runs after it, and the loop is not touched again.
  void Close();

 private:
  std::mutex mutex_;
  Loop* loop_;
};
}  // namespace holdfast::client
