#pragma once
#include <memory>

#include "core/server/reads/reader.h"

namespace holdfast {
// The Service of one I/O thread. It gives its Reader the calls that that can serve, and passes all
// others to the member's thread.
class ThreadReader final : public Service {
 public:
  // `member` takes calls on this thread. `wake` asks for a Turn.
  ThreadReader(std::shared_ptr<ReaderLink> link, Service& member, std::function<void()> wake)
      : link_(std::move(link)), member_(member), wake_(std::move(wake)) {}

  void Serve(CallPtr call) override;
  // Returns when it wants the next at the latest.
  Instant Turn(Instant now);

 private:
  const std::shared_ptr<ReaderLink> link_;
  Service& member_;
  const std::function<void()> wake_;
  std::unique_ptr<Reader> reader_;  // Null until the member is in a cluster.
};
}  // namespace holdfast
