#pragma once
#include <cstddef>

#include "core/api/etcd/kv.pb.h"
#include "core/base/result.h"

// What can be said of a request without looking at the state, with etcd's errors. A member checks
// it before proposing, so the limits may be its own.
namespace holdfast {
constexpr std::size_t kMaxTxnDepth = 32;
// A transaction may have this many times `max_ops` compares and operations, at all depths together.
constexpr std::size_t kTotalOpsFactor = 64;

// Over all branches.
struct TxnShape {
  bool puts = false;
  bool deletes = false;
  bool serializable = true;  // Every operation is a serializable range.
};

Status ValidatePut(const etcdserverpb::PutRequest& put);
Status ValidateDelete(const etcdserverpb::DeleteRangeRequest& erase);
Result<TxnShape> ValidateTxn(const etcdserverpb::TxnRequest& txn, std::size_t max_ops);
}  // namespace holdfast
