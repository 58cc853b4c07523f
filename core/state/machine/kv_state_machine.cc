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

template <typename Id>
std::string Hex(Id id) {
  return fmt::format("{:x}", static_cast<std::uint64_t>(id));
}

LeaseTable::Map::Image HashLease(LeaseId id, const Lease& lease) {
  LeaseTable::Map::Image image;
  std::uint64_t hash = Checksum(LeaseTable::Encode(id, lease));
  for (const std::string& key : lease.keys) {
    hash = Checksum(key, hash);
    image.work += static_cast<std::size_t>(LeaseTable::BytesToAttach(key));
  }
  AppendFixed(image.bytes, hash);
  return image;
}

// The few rows that cannot be pinned are hashed at once, and the others in slices.
class ScannedState : public StateScan {
 public:
  explicit ScannedState(const Store& store)
      : access_pages_(store.access.Pages()),
        hosts_(store.hosts.AllRows()),
        leases_(store.leases.Pin(HashLease)),
        sessions_(store.sessions.Pin()),
        logins_(store.logins.Pin()),
        keys_(std::in_place, store.keys, store.keys->revision()),
        copy_(store.importing, store.keys) {
    rows_.push_back({Table::kKeys, "", store.keys->RevisionsHash()});
    if (store.importing) {
      std::uint64_t hash = Checksum(store.importing->Encode());
      for (const std::string& part : store.importing->partial_step.parts())
        hash = Checksum(part, hash);
      rows_.push_back({Table::kKeys, "the import", hash});
    }
    if (!store.loads.empty()) rows_.push_back({Table::kKeys, "the loads", store.loads.digest()});
    for (const auto& [alarm, member] : store.alarms) {
      const std::string name = fmt::format("{} of {}", AlarmName(alarm), Hex(member));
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
    const auto lease = [&](LeaseId id, std::string_view hash) {
      visit(Table::kLeases, Hex(id), ByteReader(hash).Fixed<std::uint64_t>());
    };
    const auto session = [&](std::uint64_t id, std::string_view row) {
      visit(Table::kSessions, Hex(id), Checksum(row));
    };
    const auto login = [&](std::uint64_t id, std::string_view row) {
      visit(Table::kSessions, "login " + Hex(id), Checksum(row));
    };
    if (VisitAccess(size, visit) || VisitHosts(size, visit) || leases_.Step(size, lease) ||
        sessions_.Step(size, session) || logins_.Step(size, login)) {
      return true;
    }
    if (!keys_) return false;
    const auto hash = [&](const Record& record) {
      visit(Table::kKeys, record.key(), Checksum(record.encoded()));
    };
    const auto hash_with_stamp = [&, &keys = *keys_](const Record& record) {
      const RevisionStamp stamp = keys.NewStamp(record).value_or(RevisionStamp());
      const auto time = static_cast<std::uint64_t>(stamp.time.count());
      visit(Table::kKeys, record.key(),
            Checksum(record.encoded(), time == 0 ? 0 : Checksum(stamp.author, time)));
    };
    if (!copy_.Step(size, hash) && !keys_->Step(size, hash_with_stamp)) keys_.reset();
    return true;
  }

 private:
  struct Row {
    Table table;
    std::string name;
    std::uint64_t hash;
  };

  bool VisitAccess(std::size_t size, const Visit& visit) {
    if (access_pages_.empty()) return false;
    for (std::size_t spent = 0; spent <= size && !access_pages_.empty(); access_pages_.pop_back()) {
      const AccessPage& page = access_pages_.back();
      const Table table = page.list == AccessList::kTenants ? Table::kTenants : Table::kUsers;
      ForEachRow(page.rows,
                 [&](std::string_view row) { visit(table, page.NameOf(row), Checksum(row)); });
      spent += page.rows->size();
    }
    return true;
  }

  bool VisitHosts(std::size_t size, const Visit& visit) {
    if (hosts_.empty()) return false;
    for (std::size_t spent = 0; spent <= size && !hosts_.empty(); hosts_.pop_back()) {
      visit(Table::kUsers, "the enrolled hosts", Checksum(*hosts_.back()));
      spent += hosts_.back()->size();
    }
    return true;
  }

  std::vector<Row> rows_;
  std::vector<AccessPage> access_pages_;
  std::vector<HostTable::Row> hosts_;
  LeaseTable::Map::Reader leases_;
  SessionTable::Map::Reader sessions_;
  LoginTable::Map::Reader logins_;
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
  if (entry.kind != EntryKind::kCommand) {
    // An entry that starts a scrub needs the whole state as of its index.
    const bool scrubs = entry.kind == EntryKind::kNoOp && entry.data.size() > 0;
    if (scrubs && deleting() && !store_.keys->damage()) return errors::kDeletionUnfinished;
    return Outcome{revision(), {}};
  }
  if (store_.keys->damage()) return OutcomeUnknown();
  const std::optional<Command> command = DecodeCommand(entry.data.view());
  HOLDFAST_CHECK(command.has_value());
  if (command->op == Op::kImport) observer_->BeforeImport();
  const std::uint64_t generation = store_.access.generation();
  const MvccStore* const keys = store_.keys.get();
  const std::uint64_t deletions = keys->deletions_begun();
  Result<Outcome> answer = ApplyCommand(store_, *command, {entry.index, entry.clock}, wanted);
  if (answer.ok()) answer->sliced = deleting() && store_.keys->deletions_begun() != deletions;
  if (answer.ok() || answer.error() != errors::kDeletionUnfinished) last_command_ = entry.index;
  if (store_.keys.get() != keys) observer_->OnKeysReplaced();
  if (store_.keys->damage()) observer_->OnCorruption();
  if (store_.access.generation() != generation) observer_->OnAccessChanged();
  if (store_.keys->damage()) return OutcomeUnknown();
  return answer;
}

std::unique_ptr<StateReader> KvStateMachine::Pin() {
  FinishDeletions(store_, {});
  return std::make_unique<PinnedState>(store_);
}

std::unique_ptr<StateLoader> KvStateMachine::Load() {
  return std::make_unique<LoadedState>(store_, observer_);
}

std::size_t KvStateMachine::bytes() const {
  return static_cast<std::size_t>(store_.bytes()) + store_.sessions.bytes();
}

// With auth on there may be logins, which expire by the clock but need not be in the store.
bool KvStateMachine::NeedsClock() const {
  return !store_.leases.all().empty() || store_.sessions.size() > 0 || !store_.loads.empty() ||
         store_.access.tables().enabled || store_.access.next_token_expiry() != ClusterTime::max();
}

std::unique_ptr<StateScan> KvStateMachine::Scan() {
  FinishDeletions(store_, {});
  return std::make_unique<ScannedState>(store_);
}

Revision KvStateMachine::Rebase(std::int64_t jump) {
  store_.keys->Rebase(jump);
  store_.keys->ForgetStamps();
  store_.loads = {};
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
