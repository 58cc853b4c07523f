#pragma once
#include <string>

#include "core/state/store/store.h"

namespace etcdserverpb {
class TxnRequest;
}  // namespace etcdserverpb

namespace holdfast {
// Answers a valid, authorised transaction that writes in no branch, and so needs no log entry.
// Appends all of the TxnResponse but its header.
Status ReadTxn(Store& store, const Identity& who, const etcdserverpb::TxnRequest& txn,
               std::string& out);

// Deletes the keys and detaches them from their leases, without committing. Returns how many there
// were. `deleted` sees what each held.
std::int64_t DeleteKeys(Store& store, const KeyRange& range,
                        absl::FunctionRef<void(const Record&)> deleted);
}  // namespace holdfast
