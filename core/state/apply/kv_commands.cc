#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/state/apply/handlers.h"
#include "core/state/apply/request_cost.h"
#include "core/state/apply/request_ranges.h"
#include "core/state/apply/txn_plan.h"
#include "core/state/mvcc/range_read.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// Executes a write that a TxnPlan has checked. Each method appends its response, without the
// header.
class TxnExecutor {
 public:
  TxnExecutor(Store& store, const Identity& who, TxnPlan& plan, std::size_t wanted)
      : store_(store), who_(who), plan_(plan), wanted_(wanted) {}

  void Run(const pb::PutRequest& put, std::string& out) {
    std::string buffer;
    const std::string_view key = StoredKey(who_, put.key(), buffer);
    std::string_view value = put.value();
    LeaseId lease{put.lease()};
    if (put.ignore_value() || put.ignore_lease()) {
      const Record& kept = plan_.NextKept();
      if (put.ignore_value()) value = kept.value();
      if (put.ignore_lease()) lease = kept.lease();
    }
    FinishDeletionOf(store_, key);
    const Record* old = store_.keys->Put(key, value, lease).previous;
    if (const LeaseId before = old != nullptr ? old->lease() : kNoLease; before != lease) {
      if (before != kNoLease) store_.leases.Detach(before, key);
      if (lease != kNoLease) store_.leases.Attach(lease, key);
    }
    if (put.prev_kv() && old != nullptr)
      AppendPrevious(out, pb::PutResponse::kPrevKvFieldNumber, *old);
  }

  void Run(const pb::DeleteRangeRequest& erase, std::string& out) {
    const KeyRange range = who_.Locate(KeyRange::FromWire(erase.key(), erase.range_end()));
    if (erase.prev_kv()) {
      store_.keys->Scan(range, store_.keys->latest(), [&](const Record& old) {
        AppendPrevious(out, pb::DeleteRangeResponse::kPrevKvsFieldNumber, old);
        return answer_bytes_ < wanted_;
      });
    }
    wire::AppendNumber(out, pb::DeleteRangeResponse::kDeletedFieldNumber,
                       DeleteRange(store_, range));
  }

  void Run(const pb::RangeRequest& range, std::string& out) {
    if (answer_bytes_ >= wanted_) return;
    RangeQuery query = RangeQuery::From(range).value();
    query.range = who_.Locate(query.range);
    RangeRead read(*store_.keys, query, who_.jail().size());
    bool whole = false;
    while (!whole && answer_bytes_ + out.size() < wanted_) whole = read.Step(kStepBytes, out);
    if (whole) read.Finish(out);
    answer_bytes_ += out.size();
  }

  void Run(const pb::TxnRequest& txn, std::string& out) {
    const bool succeeded = plan_.NextBranch();
    wire::AppendNumber(out, pb::TxnResponse::kSucceededFieldNumber, succeeded);
    for (const pb::RequestOp& op : succeeded ? txn.success() : txn.failure()) {
      std::string body;
      if (op.has_request_range()) Run(op.request_range(), body);
      if (op.has_request_put()) Run(op.request_put(), body);
      if (op.has_request_delete_range()) Run(op.request_delete_range(), body);
      if (op.has_request_txn()) Run(op.request_txn(), body);
      if (wanted_ > 0 && op.request_case() != pb::RequestOp::REQUEST_NOT_SET) {
        AppendResponse(op, body, out);
      }
    }
  }

 private:
  static constexpr std::size_t kStepBytes = 256 << 10;

  void AppendPrevious(std::string& out, std::uint32_t field, const Record& record) {
    if (answer_bytes_ >= wanted_) return;
    const std::size_t before = out.size();
    AppendRecord(out, field, record, who_.jail().size());
    answer_bytes_ += out.size() - before;
  }

  void AppendResponse(const pb::RequestOp& op, std::string_view body, std::string& out) const {
    // As in etcd, an inner header has only the revision, and a nested transaction's is empty.
    wire::Header header;
    if (!op.has_request_txn()) header.revision = store_.keys->latest();
    std::string head;
    wire::AppendHeader(head, header);
    // Each kind of response has the field number of its request.
    const auto kind = static_cast<std::uint32_t>(op.request_case());
    const std::size_t size = head.size() + body.size();
    wire::AppendTag(out, pb::TxnResponse::kResponsesFieldNumber, 1 + VarintSize(size) + size);
    wire::AppendTag(out, kind, size);
    out.append(head).append(body);
  }

  Store& store_;
  const Identity& who_;
  TxnPlan& plan_;
  std::size_t wanted_;
  std::size_t answer_bytes_ = 0;  // The bytes of records in the answer so far.
};

template <typename Request>
Status ApplyWrite(ApplyContext& context, Request& request) {
  HOLDFAST_TRY(ParseMessage(context.command.request, request));
  Store& store = context.store;
  if (!ReadyFor(store, context.who, request)) return errors::kDeletionUnfinished;
  const std::optional<Limits>& limits = context.command.limits;
  RequestCost cost;
  if (limits) {
    cost = EstimateCost(store, context.who, request, {.max_work = limits->work});
    if (cost.work > limits->work || cost.stored > limits->stored) {
      return store.keys->deleting() ? errors::kDeletionUnfinished : errors::kCostChanged;
    }
  }
  TxnPlan plan(store, context.who);
  HOLDFAST_TRY(plan.Add(request));
  HOLDFAST_TRY(plan.CheckQuotas());
  // What the write replaces takes lookups to find, and matters only when the cluster is nearly
  // full.
  if (limits && !CheckClusterShare(store, context.who, {cost.stored}, limits->quota).ok()) {
    HOLDFAST_TRY(CheckClusterShare(store, context.who, plan.NetGrowth(), limits->quota));
  }
  TxnExecutor(store, context.who, plan, context.wanted).Run(request, context.body);
  return {};
}
}  // namespace

Status ReadTxn(Store& store, const Identity& who, const pb::TxnRequest& txn, std::string& out) {
  TxnPlan plan(store, who);
  HOLDFAST_TRY(plan.Add(txn));
  TxnExecutor(store, who, plan, kWholeAnswer).Run(txn, out);
  HOLDFAST_CHECK(store.keys->latest() == store.keys->revision());
  return {};
}

Status ApplyPut(ApplyContext& context) {
  // Reused, so that the commonest command allocates nothing but its record.
  thread_local pb::PutRequest put;
  return ApplyWrite(context, put);
}

Status ApplyTxn(ApplyContext& context) {
  google::protobuf::Arena arena;
  auto& txn = *google::protobuf::Arena::CreateMessage<pb::TxnRequest>(&arena);
  return ApplyWrite(context, txn);
}

Status ApplyDeleteRange(ApplyContext& context) {
  pb::DeleteRangeRequest erase;
  return ApplyWrite(context, erase);
}

Status ApplyCompact(ApplyContext& context, const pb::CompactionRequest& request) {
  const std::string_view prefix = context.who.root ? context.command.extra : context.who.prefix;
  return context.store.keys->Compact(KeyRange::WithPrefix(prefix), Revision(request.revision()));
}

Status ApplyCompactUnowned(ApplyContext& context, const pb::CompactionRequest& request) {
  bool any = false;
  for (const KeyRange& range : context.store.access.UnownedRanges()) {
    any |= context.store.keys->Compact(range, Revision(request.revision())).ok();
  }
  return any ? Status() : errors::kCompacted;
}
}  // namespace holdfast
