#pragma once
#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/bytes.h"

namespace holdfast {
// Bytes to be written, which the writer may keep rather than copy if they are shared. It is an
// argument, and must not outlive what it was made from.
struct OutputBytes {
  OutputBytes(std::string_view bytes, const SharedBytes* shared = nullptr)
      : view(bytes), owner(shared) {}
  OutputBytes(const char* text) : view(text) {}
  OutputBytes(const std::string& bytes) : view(bytes) {}
  OutputBytes(const SharedBytes& bytes) : view(bytes.view()), owner(&bytes) {}

  std::string_view view;
  const SharedBytes* owner = nullptr;  // Holds `view`.
};

// Bytes that wait to be sent or stored. Large shared ones are kept by reference, and the rest are
// copied.
class OutputQueue {
 public:
  void Append(const OutputBytes& bytes);
  // Appends what `write` appends to the string that it is given.
  template <typename Write>
  void AppendWith(const Write& write) {
    const std::size_t before = copied_.size();
    write(copied_);
    size_ += copied_.size() - before;
    copied_after_ += copied_.size() - before;
  }
  // Removes the first `size` bytes.
  void Drop(std::size_t size);

  // Calls `visit(OutputBytes)` for the first `most` bytes, in order, until it returns false.
  template <typename Visit>
  void ForEach(std::size_t most, const Visit& visit) const {
    const auto give = [&](std::string_view bytes, const SharedBytes* owner) {
      bytes = bytes.substr(0, most);
      most -= bytes.size();
      return (bytes.empty() || visit(OutputBytes(bytes, owner))) && most > 0;
    };
    std::string_view copied = std::string_view(copied_).substr(copied_start_);
    for (std::size_t i = shared_start_; i < shared_.size(); ++i) {
      const Shared& shared = shared_[i];
      if (!give(copied.substr(0, shared.copied_before), nullptr)) return;
      copied.remove_prefix(shared.copied_before);
      if (!give(shared.bytes.view(), &shared.bytes)) return;
    }
    give(copied, nullptr);
  }

  // All of it, in order. They are valid until the queue changes.
  [[nodiscard]] std::vector<std::string_view> Pieces() const {
    std::vector<std::string_view> pieces;
    ForEach(size_, [&](const OutputBytes& bytes) {
      pieces.push_back(bytes.view);
      return true;
    });
    return pieces;
  }
  [[nodiscard]] std::string Joined() const {
    std::string all;
    all.reserve(size_);
    for (const std::string_view piece : Pieces()) all += piece;
    return all;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  // Where it copies to. While the queue is empty, this may be swapped for another empty string.
  [[nodiscard]] std::string& buffer() { return copied_; }

 private:
  struct Shared {
    std::size_t copied_before;  // The copied bytes between the previous one and this.
    SharedBytes bytes;
  };

  std::string copied_;
  std::size_t copied_start_ = 0;
  std::size_t copied_after_ = 0;  // The copied bytes that follow the last shared ones.
  std::vector<Shared> shared_;
  std::size_t shared_start_ = 0;
  std::size_t size_ = 0;
};

inline void OutputQueue::Append(const OutputBytes& bytes) {
  // Fewer are copied faster than the kernel gathers them.
  constexpr std::size_t kMinSharedBytes = 2048;
  size_ += bytes.view.size();
  if (bytes.owner != nullptr && bytes.view.size() >= kMinSharedBytes) {
    shared_.push_back({std::exchange(copied_after_, 0), bytes.owner->Slice(bytes.view)});
    return;
  }
  copied_.append(bytes.view);
  copied_after_ += bytes.view.size();
}

inline void OutputQueue::Drop(std::size_t size) {
  size_ -= size;
  const auto take = [&size](std::size_t most) {
    const std::size_t taken = std::min(size, most);
    size -= taken;
    return taken;
  };
  for (; shared_start_ < shared_.size(); ++shared_start_) {
    Shared& shared = shared_[shared_start_];
    const std::size_t copied = take(shared.copied_before);
    shared.copied_before -= copied;
    copied_start_ += copied;
    const std::string_view rest = shared.bytes.view().substr(take(shared.bytes.size()));
    shared.bytes = rest.empty() ? SharedBytes() : shared.bytes.Slice(rest);
    if (!rest.empty()) break;
  }
  copied_start_ += size;
  copied_after_ -= size;
  if (copied_start_ > copied_.size() / 2) copied_.erase(0, std::exchange(copied_start_, 0));
  if (shared_start_ == shared_.size()) {
    shared_ = std::vector<Shared>();  // An idle connection holds no memory.
    shared_start_ = 0;
  } else if (shared_start_ > shared_.size() / 2) {
    shared_.erase(shared_.begin(),
                  shared_.begin() + static_cast<std::ptrdiff_t>(std::exchange(shared_start_, 0)));
  }
}
}  // namespace holdfast
