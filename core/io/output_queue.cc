#include "core/io/output_queue.h"

#include <utility>

namespace holdfast {
void OutputQueue::Append(const OutputBytes& bytes) {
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

void OutputQueue::Drop(std::size_t size) {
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
