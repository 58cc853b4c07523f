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
// Carries items from one loop's thread to another's, in order. All that a turn sends goes as one
// batch, so the threads synchronise once a turn and not once an item. It is destroyed on one of the
// two threads, after the other has ended.
template <typename Item>
class Mailbox {
 public:
  // `text` is valid only during the call.
  using Receiver = std::function<void(Item& item, std::string_view text)>;

  Mailbox(Loop& from, Loop& to, Receiver receiver)
      : from_(from), to_(to), receiver_(std::move(receiver)) {}
  ~Mailbox() { *alive_ = false; }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  // For the sender's thread.

  // Copies `text`. `held_bytes` is the memory that the item itself owns.
  void Send(Item item, std::string_view text = {}, std::size_t held_bytes = 0) {
    if (draft_.items.empty()) {
      from_.Defer([this, alive = alive_] {
        if (*alive) HandOver();
      });
    }
    draft_.items.emplace_back(std::move(item), text.size());
    draft_.texts.append(text);
    draft_.bytes += sizeof(Item) + text.size() + held_bytes;
  }

  // The bytes that have been sent and not yet received.
  [[nodiscard]] std::size_t backlog() const { return waiting_bytes_ + draft_.bytes; }

  // Blocks until fewer than `bytes` have been handed over and not received, or it is closed.
  void WaitForBacklogUnder(std::size_t bytes) {
    if (waiting_bytes_ < bytes) return;
    std::unique_lock lock(mutex_);
    received_.wait(lock, [&] { return closed_ || waiting_bytes_ < bytes; });
  }

  // Any thread may call this. WaitForBacklogUnder never blocks afterwards.
  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    received_.notify_all();
  }

 private:
  struct Batch {
    std::vector<std::pair<Item, std::size_t>> items;  // Each with the size of its text.
    std::string texts;
    std::size_t bytes = 0;
  };

  void HandOver() {
    const std::size_t usual_items = draft_.items.size();
    bool first = false;
    {
      const std::lock_guard lock(mutex_);
      first = waiting_.empty();
      waiting_bytes_ += draft_.bytes;
      waiting_.push_back(std::exchange(draft_, {}));
    }
    draft_.items.reserve(std::min<std::size_t>(usual_items, 256));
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
      for (auto& [item, size] : batch.items) {
        receiver_(item, texts.substr(0, size));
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
  // The size of `waiting_` and of the batches that are being received. It changes under the mutex.
  std::atomic<std::size_t> waiting_bytes_ = 0;
  bool closed_ = false;
};
}  // namespace holdfast::gateway
