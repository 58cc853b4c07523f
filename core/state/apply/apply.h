#pragma once
#include <optional>

#include "core/api/etcd/kv.pb.h"
#include "core/api/state_machine.h"
#include "core/state/store/store.h"

namespace holdfast {
// The index and the replicated clock of a command's log entry.
struct EntryInfo {
  LogIndex index;
  ClusterTime clock;
};

// Checks the caller's permissions again, and applies the command whole or not at all. An error is
// the command's answer, and is the same on every member. The body may be left out unless `wanted`.
// The exception is errors::kDeletionUnfinished, as in deletion.h, which a transaction also gives
// until its compares have been evaluated. An import may replace `store.keys` with another object.
Result<Outcome> ApplyCommand(Store& store, const Command& command, EntryInfo entry, bool wanted);

// Answers a valid, authorised transaction that writes in no branch, and so needs no log entry.
// The store must be ReadyFor it. With errors::kDeletionUnfinished it must be called again with the
// same `checks`, which hold the progress of its compares.
Result<Outcome> ReadTxn(Store& store, const Identity& who, const etcdserverpb::TxnRequest& txn,
                        std::vector<RangeCheck>& checks);

// The command that a method becomes, if it changes the state.
std::optional<Op> OpOf(Method method);
}  // namespace holdfast
