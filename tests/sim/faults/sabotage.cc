#include "tests/sim/faults/sabotage.h"

#include "core/state/store/store.h"

namespace holdfast::sim {
void Spoil(Host& host, Sabotage kind, const std::string& name) {
  Store& store = host.store();
  const ClusterTime later = host.view()->raft.clock() + 1h;
  const std::uint64_t unique = Raw(host.view()->applied);
  switch (kind) {
    case Sabotage::kKey:
      store.keys->Put(name, "wrong", kNoLease);
      store.keys->Commit();
      break;
    case Sabotage::kLease:
      store.leases.Add(LeaseId{-1000 - static_cast<std::int64_t>(unique)}, {3600, later, "", {}});
      break;
    case Sabotage::kUser:
      store.access.PutUser(name, {"", false, unique, {}});
      break;
    case Sabotage::kTenant:
      store.access.PutTenant(name, {"/nowhere/", false, {}});
      break;
    case Sabotage::kSession:
      static_cast<void>(store.sessions.Open(unique, "", true, later));
      break;
    case Sabotage::kFlippedBit:
      if (const Record* record = store.keys->Get(name))
        const_cast<char&>(record->value().front()) ^= 1;
      break;
  }
}
}  // namespace holdfast::sim
