#pragma once
#include "core/api/etcd/kv.pb.h"
#include "core/auth/identity.h"
#include "core/state/store/deletion.h"

namespace holdfast {
// Calls `visit` with each range that a request names, in any branch and as it is stored, until that
// returns false.
template <typename Request, typename Visit>
bool AllRanges(const Identity& who, const Request& request, const Visit& visit) {
  if constexpr (std::is_same_v<Request, etcdserverpb::PutRequest>) {
    return visit(who.Locate(KeyRange::FromWire(request.key(), {})));
  } else if constexpr (!std::is_same_v<Request, etcdserverpb::TxnRequest>) {
    return visit(who.Locate(KeyRange::FromWire(request.key(), request.range_end())));
  } else {
    const auto in = [&](const auto& part) { return AllRanges(who, part, visit); };
    const auto in_op = [&](const etcdserverpb::RequestOp& op) {
      return (!op.has_request_range() || in(op.request_range())) &&
             (!op.has_request_put() || in(op.request_put())) &&
             (!op.has_request_delete_range() || in(op.request_delete_range())) &&
             (!op.has_request_txn() || AllRanges(who, op.request_txn(), visit));
    };
    return std::ranges::all_of(request.compare(), in) &&
           std::ranges::all_of(request.success(), in_op) &&
           std::ranges::all_of(request.failure(), in_op);
  }
}

// Whether the index is exact for all that the request names, once the tombstones of its single keys
// have been written, which this does. See deletion.h.
template <typename Request>
bool ReadyFor(Store& store, const Identity& who, const Request& request) {
  return !store.keys->deleting() || AllRanges(who, request, [&](const KeyRange& range) {
    if (range.single()) FinishDeletionOf(store, range.begin);
    return range.single() || !store.keys->Deleting(range);
  });
}
}  // namespace holdfast
