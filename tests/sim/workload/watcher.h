#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/api/service.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/sim_call.h"

namespace holdfast::sim {
// What a watcher of all keys, or of one, was given while it believed that it missed nothing.
struct WatchRecord {
  std::string key;
  std::int64_t from = 0;
  std::int64_t through = 0;
  std::vector<Version> events;
};

Problem CheckWatch(const Ledger& history, const WatchRecord& watch);

// A client's watch of one key, or of all. Like etcd's Go client, it resumes after the revision of
// the last event or progress reply that it got.
class Watcher {
 public:
  Watcher(Scheduler& scheduler, std::string key, std::int64_t from)
      : record{std::move(key), from, from - 1, {}}, scheduler_(scheduler) {}

  // Drops any stream that it has, and opens one there.
  void Connect(Service& service, CredentialsPtr caller = std::make_shared<Credentials>());
  void RequestProgress();
  void Close();
  [[nodiscard]] bool connected() const { return call_ != nullptr && !call_->done(); }

  WatchRecord record;
  bool compacted = false;

 private:
  void OnMessage(const std::string& message);

  Scheduler& scheduler_;
  std::shared_ptr<SimCall> call_;
  std::uint64_t streams_ = 0;
};
}  // namespace holdfast::sim
