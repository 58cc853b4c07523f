#pragma once
#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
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

// Bytes that wait to be sent. Large shared ones are kept by reference, and the rest are copied.
class OutputQueue {
 public:
  void Append(const OutputBytes& bytes);
  // Appends what `write` appends to the string that it is given, and returns its result.
  template <typename Write>
  auto AppendWith(const Write& write) {
    const std::size_t before = copied_.size();
    auto result = write(copied_);
    size_ += copied_.size() - before;
    copied_after_ += copied_.size() - before;
    return result;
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
}  // namespace holdfast
