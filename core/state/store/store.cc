#include "core/state/store/store.h"

#include <algorithm>

#include "core/base/checksum.h"
#include "core/state/mvcc/keys_digest.h"
#include "core/state/store/snapshot.h"

namespace holdfast {
namespace {
std::uint64_t CombineDigests(const std::array<std::uint64_t, 6>& digests) {
  std::string all;
  for (const std::uint64_t part : digests) AppendFixed(all, part);
  return Checksum(all);
}
}  // namespace

bool Store::Alarmed(Alarm alarm) const {
  return std::ranges::any_of(alarms, [&](const auto& raised) { return raised.first == alarm; });
}

std::int64_t Store::bytes() const {
  return keys->tree().totals().held + leases.bytes() + static_cast<std::int64_t>(access.bytes()) +
         (importing ? importing->bytes() : 0) + loads.bytes() + keys->PendingGrowth({}).held;
}

std::array<std::uint64_t, 6> Store::digests() const {
  std::string raised;
  for (const auto& [alarm, member] : alarms) {
    AppendFixed(raised, alarm);
    AppendFixed(raised, member);
    if (manual_alarms.contains({alarm, member})) raised += 'm';
  }
  const std::uint64_t all_keys =
      keys->digest() + (importing ? importing->digest() : 0) + Raw(imported_from) + loads.digest();
  return {all_keys,
          leases.digest(),
          access.users_digest() + hosts.digest(),
          access.tenants_digest(),
          sessions.digest() + logins.digest(),
          Checksum(raised)};
}

std::uint64_t Store::digest() const { return CombineDigests(digests()); }

std::uint64_t DigestWithRecords(const Store& store, std::uint64_t live_sum) {
  auto digests = store.digests();
  digests[0] += KeysDigest(*store.keys, live_sum) - store.keys->digest();
  return CombineDigests(digests);
}
}  // namespace holdfast
