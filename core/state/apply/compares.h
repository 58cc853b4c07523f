#pragma once
#include <map>
#include <optional>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/state/store/store.h"

// A transaction's compares.
namespace holdfast {
// Evaluates one at the newest revision, however many keys it covers.
bool CompareHolds(const Store& store, const Identity& who, const etcdserverpb::Compare& compare);

// The results of those that cover more than one key, in all branches.
using RangeVerdicts = std::map<const etcdserverpb::Compare*, bool>;

// Does one slice of the work of finding them, and returns them once they are all known. `checks`
// carries the progress from one call to the next, and must be empty at first. The store must be
// ReadyFor the transaction.
std::optional<RangeVerdicts> CheckRangeCompares(const Store& store, const Identity& who,
                                                const etcdserverpb::TxnRequest& txn,
                                                std::vector<RangeCheck>& checks);
}  // namespace holdfast
