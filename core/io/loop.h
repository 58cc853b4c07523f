#pragma once
#include <functional>
#include <memory>

#include "core/base/instant.h"
#include "core/base/worker.h"

namespace holdfast {
// The monotonic clock.
Instant Now();
BootTime BootNow();

// An event loop. Everything made on it is for its thread alone, unless it says otherwise.
class Loop {
 public:
  Loop();
  ~Loop();

  void Run();
  // From any thread.
  void Stop();
  // From any thread. Runs after the sockets have had their turn, so it suits slices of long work.
  void Post(std::function<void()> task);
  // Runs at the end of this turn, once the input that is ready has been read. This is where
  // batching comes from. A task deferred by a deferred task runs in the same turn.
  void Defer(std::function<void()> task);
  // The same for clients' work, of which a turn does about 2 ms. What is left over is postponed, so
  // tasks may not run in the order in which they were given.
  void DeferIfFree(std::function<void()> task);
  // Adds a task, such as the next slice of long work, to a queue that each turn serves for about as
  // long as its other work took: from 0.2 to 2 ms.
  void Postpone(std::function<void()> task);
  // For the slices of a very large answer. While new requests keep arriving, these get only a fifth
  // of the time. A busy core would otherwise delay every process that those requests pass through.
  void PostponeBulk(std::function<void()> task);
  void NoteRequest();
  // Runs on the loop each time the signal arrives.
  void OnSignal(int number, std::function<void()> handler);

  struct Impl;
  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// Never fires after it has been cancelled, set again or destroyed. It may be destroyed in `fire`.
// The loop must outlive it.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> fire);
  ~Timer();

  // Replaces the time it was set for. kNever cancels.
  void Set(Instant when);

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

// A Worker on a thread of its own, whose `done` callbacks run on the loop. A background one runs at
// a lower priority. Destroying it drops the jobs that have not begun, waits for the one that
// has, and runs no further callback. The caller bounds its queue. The loop must outlive it.
std::unique_ptr<Worker> StartWorker(Loop& loop, bool background = false);
}  // namespace holdfast
