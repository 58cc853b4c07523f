#pragma once
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "core/state/auth/access.h"
#include "core/state/command/command.h"
#include "core/state/hosts/host_table.h"
#include "core/state/lease/lease_table.h"
#include "core/state/mvcc/mvcc_store.h"
#include "core/state/mvcc/range_check.h"
#include "core/state/store/import.h"
#include "core/state/store/load_table.h"
#include "core/state/store/login_table.h"
#include "core/state/store/session_table.h"

namespace holdfast {
// The numbers are those of etcd's AlarmType.
enum class Alarm : std::uint8_t { kNoSpace = 1, kCorrupt = 2 };

constexpr std::string_view AlarmName(Alarm alarm) {
  return alarm == Alarm::kNoSpace ? "NOSPACE" : "CORRUPT";
}

// The replicated state. Only ApplyCommand and the loading of a snapshot change it. What they do
// depends on their input and the state alone: on no flag, no local clock and no pace of garbage
// collection.
struct Store {
  std::shared_ptr<MvccStore> keys = std::make_shared<MvccStore>();
  LeaseTable leases;
  SessionTable sessions;
  LoginTable logins;
  LoadTable loads;
  Access access;
  HostTable hosts;
  std::set<std::pair<Alarm, MemberId>> alarms;
  // The NOSPACE alarms that an operator raised, which only an operator clears.
  std::set<std::pair<Alarm, MemberId>> manual_alarms;
  // The cluster whose keys the latest import brought, or 0. It is recorded from feature level 4.
  ClusterId imported_from{};
  // During an import nothing else writes keys or leases, and no lease expires.
  std::optional<Import> importing;
  // Not replicated, as no result depends on it: a deletion of more keys than this is sliced.
  std::size_t slice_keys = std::numeric_limits<std::size_t>::max();
  // Nor is this: an entry whose compares take several turns, and how far they have come.
  std::pair<LogIndex, std::vector<RangeCheck>> range_compares;

  [[nodiscard]] bool Alarmed(Alarm alarm) const;
  [[nodiscard]] bool LeasesExpire() const { return !importing && !Alarmed(Alarm::kCorrupt); }
  // Roughly the memory of all that the quota counts. Sessions, logins and hosts have their own
  // bounds.
  [[nodiscard]] std::int64_t bytes() const;
  // The same without history. Unlike bytes(), it is equal on every member that is not deleting().
  [[nodiscard]] std::int64_t live_bytes() const {
    return bytes() - keys->tree().totals().history();
  }
  // The digests of the keys (with any import or loads), leases, users (with hosts), tenants,
  // sessions (with logins) and alarms. It takes constant time.
  [[nodiscard]] std::array<std::uint64_t, 6> digests() const;
  // One digest of all of those.
  [[nodiscard]] std::uint64_t digest() const;
};
}  // namespace holdfast
