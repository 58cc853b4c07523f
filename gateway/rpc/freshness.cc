#include "gateway/rpc/freshness.h"

#include "core/api/etcd/kv.pb.h"
#include "core/api/parse.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/common/duration.h"

namespace holdfast::gateway {
namespace {
void ClearSerializable(etcdserverpb::RangeRequest& range) { range.clear_serializable(); }

void ClearSerializable(etcdserverpb::TxnRequest& txn) {
  for (auto* branch : {txn.mutable_success(), txn.mutable_failure()}) {
    for (etcdserverpb::RequestOp& op : *branch) {
      if (op.has_request_range()) ClearSerializable(*op.mutable_request_range());
      if (op.has_request_txn()) ClearSerializable(*op.mutable_request_txn());
    }
  }
}

// What cannot be parsed is left for the service to refuse.
template <typename Message>
void ClearSerializableIn(std::string& request) {
  Message message;
  if (!ParseMessage(request, message).ok()) return;
  ClearSerializable(message);
  request = message.SerializeAsString();
}
}  // namespace

Status ReadFreshness(const RequestHead& request, Freshness& freshness) {
  freshness.takes_default = true;
  if (request.Has(Field::kMaxStale)) {
    freshness.max_stale = ParseDuration(request[Field::kMaxStale]);
    if (!freshness.max_stale) {
      return Error(Code::kInvalidArgument,
                   "holdfast-max-stale takes a length of time, such as 2s or 500ms, not " +
                       Quoted(request[Field::kMaxStale]));
    }
  }
  if (request.Has(Field::kMinRevision)) {
    const auto revision = ParseInteger<std::int64_t>(request[Field::kMinRevision]);
    if (!revision || *revision <= 0) {
      return Error(Code::kInvalidArgument,
                   "holdfast-min-revision takes a whole number, 1 or more, not " +
                       Quoted(request[Field::kMinRevision]));
    }
    freshness.min_revision = Revision(*revision);
  }
  return {};
}

void MakeLinearizable(Method method, std::string& request) {
  if (method == Method::kRange || method == Method::kRangeStream) {
    ClearSerializableIn<etcdserverpb::RangeRequest>(request);
  } else if (method == Method::kTxn && !IsWrite(method, request)) {
    ClearSerializableIn<etcdserverpb::TxnRequest>(request);
  }
}
}  // namespace holdfast::gateway
