#pragma once
#include <cstddef>

#include "core/api/etcd/kv.pb.h"
#include "core/base/result.h"

// The checks of a request that need no state, with etcd's errors. A member makes them before it
// proposes, so each member may have its own limits.
namespace holdfast {
constexpr std::size_t kMaxTxnDepth = 32;
// A transaction may have this many times `max_ops` compares and operations, at all depths together.
constexpr std::size_t kTotalOpsFactor = 64;

// What a transaction may do, in any of its branches.
struct TxnShape {
  bool puts = false;
  bool deletes = false;
  bool serializable = true;  // Every operation is a serializable range.
};

Status ValidatePut(const etcdserverpb::PutRequest& put);
Status ValidateDelete(const etcdserverpb::DeleteRangeRequest& erase);
Result<TxnShape> ValidateTxn(const etcdserverpb::TxnRequest& txn, std::size_t max_ops);
}  // namespace holdfast
