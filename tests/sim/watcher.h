#pragma once
#include <functional>
#include <memory>

#include "core/api/service.h"
#include "tests/sim/ledger.h"
#include "tests/sim/sim_call.h"

namespace holdfast::sim {
// A client's watch of one key, or of all. It resumes wherever it is sent, as etcd's clients do.
class Watcher {
 public:
  Watcher(Scheduler& scheduler, std::string key, std::int64_t from)
      : record{std::move(key), from, from - 1, {}}, scheduler_(scheduler) {}

  // Drops any stream that it has, and opens one there.
  void Connect(Service& service);
  void RequestProgress();
  void Close();
  [[nodiscard]] bool connected() const { return call_ != nullptr && !call_->done(); }

  WatchRecord record;
  bool compacted = false;
  std::function<void(std::int64_t, const std::vector<Version>&)> on_revision;

 private:
  void OnMessage(const std::string& message);

  Scheduler& scheduler_;
  std::shared_ptr<SimCall> call_;
  std::uint64_t streams_ = 0;
};
}  // namespace holdfast::sim
