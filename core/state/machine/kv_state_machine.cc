#include "core/state/machine/kv_state_machine.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/base/checksum.h"
#include "core/state/apply/apply.h"
#include "core/state/store/snapshot.h"

namespace holdfast {
namespace {
class PinnedState : public StateReader {
 public:
  explicit PinnedState(const Store& store) : writer_(store) {}
  bool Next(std::size_t size, std::string& chunk) override { return writer_.Next(size, chunk); }

 private:
  StateWriter writer_;
};

class LoadedState : public StateLoader {
 public:
  // The observer is looked up at Install, as it may be set in between.
  LoadedState(Store& store, StateObserver* const& observer) : store_(store), observer_(observer) {}
  Status Add(std::string_view chunk) override { return builder_.Add(chunk); }
  Status Finish() override { return builder_.Finish(); }
  void Install() override {
    std::shared_ptr<MvccStore> old = store_.keys;
    builder_.MoveInto(store_);
    store_.keys->TakeReplaced(std::move(old));
    observer_->OnKeysReplaced();
  }

 private:
  Store& store_;
  StateObserver* const& observer_;
  StateBuilder builder_;
};

// The tables without history are hashed at once, and the keys in slices.
class ScannedState : public StateScan {
 public:
  explicit ScannedState(const Store& store)
      : keys_(std::in_place, store.keys, store.keys->revision()),
        copy_(store.importing, store.keys) {
    const auto hex = [](auto id) { return fmt::format("{:x}", static_cast<std::uint64_t>(id)); };
    rows_.push_back({Table::kKeys, "", store.keys->RevisionsHash()});
    if (store.importing) {
      std::uint64_t hash = Checksum(store.importing->Encode());
      for (const std::string& part : store.importing->partial_step.parts())
        hash = Checksum(part, hash);
      rows_.push_back({Table::kKeys, "the import", hash});
    }
    for (const auto& [id, lease] : store.leases.all()) {
      std::uint64_t hash = Checksum(LeaseTable::Encode(id, lease));
      for (const std::string& key : lease.keys) hash = Checksum(key, hash);
      rows_.push_back({Table::kLeases, hex(id), hash});
    }
    EncodeAccess(store.access.tables(), [&](bool tenant, std::string_view name,
                                            std::string_view row) {
      rows_.push_back({tenant ? Table::kTenants : Table::kUsers, std::string(name), Checksum(row)});
    });
    store.sessions.Encode([&](std::uint64_t id, std::string_view row) {
      rows_.push_back({Table::kSessions, hex(id), Checksum(row)});
    });
    for (const auto& [alarm, member] : store.alarms) {
      const std::string name = fmt::format("{} of {}", AlarmName(alarm), hex(member));
      rows_.push_back({Table::kAlarms, name, Checksum(name)});
    }
  }

  bool Next(std::size_t size, const Visit& visit) override {
    if (!rows_.empty()) {
      for (std::size_t spent = 0; spent <= size && !rows_.empty(); spent += sizeof(Row)) {
        visit(rows_.back().table, rows_.back().name, rows_.back().hash);
        rows_.pop_back();
      }
      return true;
    }
    if (!keys_) return false;
    const auto hash = [&](const Record& record) {
      visit(Table::kKeys, record.key(), Checksum(record.encoded()));
    };
    if (!copy_.Step(size, hash) && !keys_->Step(size, hash)) keys_.reset();
    return true;
  }

 private:
  struct Row {
    Table table;
    std::string name;
    std::uint64_t hash;
  };

  std::vector<Row> rows_;
  std::optional<MvccIterator> keys_;
  ImportedKeysIterator copy_;
};

// The other members have applied the command all the same, so the error must leave that open.
Error OutcomeUnknown() { return errors::kTimedOut.Because("this member's state is damaged"); }
}  // namespace

bool KvStateMachine::Understands(const LogEntry& entry) const {
  return entry.kind != EntryKind::kCommand || DecodeCommand(entry.data.view()).has_value();
}

Result<Outcome> KvStateMachine::Apply(const LogEntry& entry, bool wanted) {
  if (entry.kind != EntryKind::kCommand) return Outcome{revision(), {}};
  if (store_.keys->damage()) return OutcomeUnknown();
  const std::optional<Command> command = DecodeCommand(entry.data.view());
  HOLDFAST_CHECK(command.has_value());
  observer_->BeforeCommand(command->op);
  const std::uint64_t generation = store_.access.generation();
  const MvccStore* const keys = store_.keys.get();
  Result<Outcome> answer = ApplyCommand(store_, *command, {entry.index, entry.clock}, wanted);
  if (store_.keys.get() != keys) observer_->OnKeysReplaced();
  if (store_.keys->damage()) observer_->OnCorruption();
  if (MayCompact(command->op) && answer.ok()) observer_->OnCompacted();
  if (store_.access.generation() != generation) observer_->OnAccessChanged();
  if (store_.keys->damage()) return OutcomeUnknown();
  return answer;
}

std::unique_ptr<StateReader> KvStateMachine::Pin() { return std::make_unique<PinnedState>(store_); }

std::unique_ptr<StateLoader> KvStateMachine::Load() {
  return std::make_unique<LoadedState>(store_, observer_);
}

std::size_t KvStateMachine::bytes() const {
  return static_cast<std::size_t>(store_.bytes()) + store_.sessions.bytes();
}

// With auth on there may be logins, which expire by the clock but are not in the store.
bool KvStateMachine::NeedsClock() const {
  return !store_.leases.all().empty() || store_.sessions.size() > 0 ||
         store_.access.tables().enabled || store_.access.next_token_expiry() != ClusterTime::max();
}

std::unique_ptr<StateScan> KvStateMachine::Scan() { return std::make_unique<ScannedState>(store_); }

Revision KvStateMachine::Rebase(std::int64_t jump) {
  store_.keys->Rebase(jump);
  store_.sessions = {};
  store_.alarms.clear();
  store_.manual_alarms.clear();
  return revision();
}

std::vector<std::string> KvStateMachine::alarms() const { return RaisedAlarms(store_); }

std::vector<std::string> RaisedAlarms(const Store& store) {
  std::vector<std::string> names;
  for (const Alarm alarm : {Alarm::kNoSpace, Alarm::kCorrupt}) {
    if (store.Alarmed(alarm)) names.emplace_back(AlarmName(alarm));
  }
  return names;
}
}  // namespace holdfast
