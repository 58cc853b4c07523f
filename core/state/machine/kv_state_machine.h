#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/state_machine.h"
#include "core/state/mvcc/work_counter.h"
#include "core/state/store/deletion.h"

namespace holdfast {
// Whoever serves clients from a KvStateMachine's store. The defaults are for a store that has no
// clients, as in a restore.
class StateObserver {
 public:
  virtual ~StateObserver() = default;

  // Its changes may be the last of the present keys.
  virtual void BeforeImport() {}
  virtual void OnAccessChanged() {}
  // A snapshot or an import has replaced the keys. A snapshot replaces users and roles too.
  virtual void OnKeysReplaced() {}
  // The store is damaged or differs from its peers', so what was read from it may be wrong.
  virtual void OnCorruption() {}

  // These are the parts of StateMachine that only a server can do.
  virtual void SetCorruptAlarm(bool /*raised*/) {}
  virtual void DescribeProxies(holdfastpb::DescribeResponse& /*out*/) const {}
  [[nodiscard]] virtual std::string ReportUsage(std::string_view /*question*/) const { return {}; }
  [[nodiscard]] virtual Duration rest() const { return {}; }
};

// The replicated state machine (thesis, 2.1): it applies committed entries to the Store, and saves
// and restores it in snapshots. It needs no cluster, no clock and no server.
class KvStateMachine final : public StateMachine {
 public:
  // There is one observer at a time. Null removes it.
  void SetObserver(StateObserver* observer) { observer_ = observer != nullptr ? observer : &none_; }

  [[nodiscard]] bool Understands(const LogEntry& entry) const override;
  // While there is damage(), entries change nothing.
  Result<Outcome> Apply(const LogEntry& entry, bool wanted) override;
  [[nodiscard]] bool deleting() const override { return store_.keys->deleting(); }
  void Continue() override { ContinueDeletion(store_); }
  [[nodiscard]] std::uint64_t work() const override { return WorkCounter::count(); }
  // At damage, the reader ends early with chunks that cannot be loaded.
  std::unique_ptr<StateReader> Pin() override;
  std::unique_ptr<StateLoader> Load() override;
  [[nodiscard]] std::size_t bytes() const override;
  [[nodiscard]] bool NeedsClock() const override;
  [[nodiscard]] Duration rest() const override { return observer_->rest(); }

  [[nodiscard]] std::array<std::uint64_t, kTableNames.size()> digests() const override {
    return store_.digests();
  }
  std::unique_ptr<StateScan> Scan() override;
  [[nodiscard]] std::optional<std::string> damage() const override { return store_.keys->damage(); }
  void InvalidateStreams() override { observer_->OnCorruption(); }
  void SetCorruptAlarm(bool raised) override { observer_->SetCorruptAlarm(raised); }
  Revision Rebase(std::int64_t jump) override;
  [[nodiscard]] std::vector<std::string> alarms() const override;
  void DescribeProxies(holdfastpb::DescribeResponse& out) const override {
    observer_->DescribeProxies(out);
  }
  [[nodiscard]] std::string ReportUsage(std::string_view question) const override {
    return observer_->ReportUsage(question);
  }

  // The server reads this store, and sweeps its compacted history. It stays the same object
  // whatever snapshots are loaded.
  Store& store() { return store_; }
  [[nodiscard]] const Store& store() const { return store_; }
  [[nodiscard]] Revision revision() const { return store_.keys->revision(); }
  // The index of the latest command. An observer sees it before Raft does.
  [[nodiscard]] LogIndex last_command() const { return last_command_; }

 private:
  Store store_;
  LogIndex last_command_;
  StateObserver none_;
  StateObserver* observer_ = &none_;
};

// The names of the alarms that are raised, for any member.
std::vector<std::string> RaisedAlarms(const Store& store);
}  // namespace holdfast
