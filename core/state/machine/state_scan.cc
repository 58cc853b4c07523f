#include "core/state/machine/state_scan.h"

#include <fmt/core.h>

#include <vector>

#include "core/base/checksum.h"
#include "core/state/store/snapshot.h"

namespace holdfast {
namespace {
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
      for (const std::string& part : store.importing->spool.parts()) hash = Checksum(part, hash);
      rows_.push_back({Table::kKeys, "the import", hash});
    }
    for (const auto& [id, lease] : store.leases.all()) {
      std::uint64_t hash = Checksum(LeaseTable::Encode(id, lease));
      for (const std::string& key : lease.keys) hash = Checksum(key, hash);
      rows_.push_back({Table::kLeases, hex(id), hash});
    }
    ForEachAccessRow(store.access.tables(), [&](bool tenant, std::string_view name,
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
  std::optional<KeyWalk> keys_;
  CopyWalk copy_;
};
}  // namespace

std::unique_ptr<StateScan> ScanState(const Store& store) {
  return std::make_unique<ScannedState>(store);
}
}  // namespace holdfast
