#pragma once
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/io/loop.h"

namespace holdfast::gateway {
// Carries notes from one loop's thread to another's, in order. All that a turn sends crosses as one
// batch, so the threads meet once a turn and not once a note. It is destroyed on one of the
// two threads, once the other has ended.
template <typename Note>
class Mailbox {
 public:
  // `text` is valid only during the call.
  using Receiver = std::function<void(Note& note, std::string_view text)>;

  Mailbox(Loop& from, Loop& to, Receiver receiver)
      : from_(from), to_(to), receiver_(std::move(receiver)) {}
  ~Mailbox() { *alive_ = false; }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  // For the sender's thread.

  // Copies `text`. `held_bytes` is the memory that the note itself owns.
  void Send(Note note, std::string_view text = {}, std::size_t held_bytes = 0) {
    if (draft_.notes.empty()) {
      from_.Defer([this, alive = alive_] {
        if (*alive) HandOver();
      });
    }
    draft_.notes.emplace_back(std::move(note), text.size());
    draft_.texts.append(text);
    draft_.bytes += sizeof(Note) + text.size() + held_bytes;
  }

  // The bytes that have been sent and not yet received.
  [[nodiscard]] std::size_t backlog() const { return waiting_bytes_ + draft_.bytes; }

  // Blocks until fewer than `bytes` have been handed over and not received, or it is closed.
  void WaitForBacklogUnder(std::size_t bytes) {
    if (waiting_bytes_ < bytes) return;
    std::unique_lock lock(mutex_);
    received_.wait(lock, [&] { return closed_ || waiting_bytes_ < bytes; });
  }

  // From any thread. Nobody blocks after it.
  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    received_.notify_all();
  }

 private:
  struct Batch {
    std::vector<std::pair<Note, std::size_t>> notes;  // Each with the size of its text.
    std::string texts;
    std::size_t bytes = 0;
  };

  void HandOver() {
    const std::size_t usual_notes = draft_.notes.size();
    bool first = false;
    {
      const std::lock_guard lock(mutex_);
      first = waiting_.empty();
      waiting_bytes_ += draft_.bytes;
      waiting_.push_back(std::exchange(draft_, {}));
    }
    draft_.notes.reserve(std::min<std::size_t>(usual_notes, 256));
    if (!first) return;
    to_.Post([this, alive = alive_] {
      if (*alive) Receive();
    });
  }

  void Receive() {
    std::vector<Batch> batches;
    {
      const std::lock_guard lock(mutex_);
      batches.swap(waiting_);
    }
    std::size_t bytes = 0;
    for (Batch& batch : batches) {
      std::string_view texts = batch.texts;
      for (auto& [note, size] : batch.notes) {
        receiver_(note, texts.substr(0, size));
        texts.remove_prefix(size);
      }
      bytes += batch.bytes;
    }
    const std::lock_guard lock(mutex_);
    waiting_bytes_ -= bytes;
    received_.notify_one();
  }

  Loop& from_;
  Loop& to_;
  const Receiver receiver_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);

  Batch draft_;

  std::mutex mutex_;
  std::condition_variable received_;
  std::vector<Batch> waiting_;
  // Of those, and of the batches that are being received. Changed under the mutex.
  std::atomic<std::size_t> waiting_bytes_ = 0;
  bool closed_ = false;
};
}  // namespace holdfast::gateway
