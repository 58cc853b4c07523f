#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/state/apply/handlers.h"
#include "core/state/apply/large_answer.h"
#include "core/state/apply/request_cost.h"
#include "core/state/apply/request_ranges.h"
#include "core/state/apply/txn_plan.h"
#include "core/state/mvcc/range_read.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// A response without its header. Few have a first part.
struct Body {
  LargeAnswer large;
  std::string bytes;

  LargeAnswer& Flushed() {
    large.AddBytes(std::exchange(bytes, {}));
    return large;
  }
  void MoveTo(std::string& body, std::shared_ptr<LargeAnswer>& large_body) {
    if (!large.empty()) large_body = std::make_shared<LargeAnswer>(std::move(Flushed()));
    body = std::move(bytes);
  }
};

// Executes a write that a TxnPlan has checked. Each method appends its response.
class TxnExecutor {
 public:
  // Once the answer has `large_bytes`, its ranges are left to be read later.
  TxnExecutor(Store& store, const Identity& who, TxnPlan& plan, std::size_t wanted,
              std::size_t large_bytes)
      : store_(store), who_(who), plan_(plan), wanted_(wanted), large_bytes_(large_bytes) {}

  void Run(const pb::PutRequest& put, Body& out) {
    ++writes_;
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
    if (put.prev_kv() && old != nullptr) AppendPrevious(out.bytes, *old);
  }

  void Run(const pb::DeleteRangeRequest& erase, Body& out) {
    ++writes_;
    const KeyRange range = who_.Locate(KeyRange::FromWire(erase.key(), erase.range_end()));
    if (erase.prev_kv()) {
      // As in etcd, a transaction may put keys that it also deletes, if the delete has no end.
      const bool changed = deleted_ || (writes_ > 1 && erase.range_end() == std::string(1, '\0'));
      const Revision same = changed ? Revision() : store_.keys->revision();
      RangeQuery query;
      query.range = range;
      Read(std::move(query), same, pb::DeleteRangeResponse::kPrevKvsFieldNumber, out);
    }
    const std::int64_t deleted = DeleteRange(store_, range);
    deleted_ = deleted_ || deleted > 0;
    wire::AppendNumber(out.bytes, pb::DeleteRangeResponse::kDeletedFieldNumber, deleted);
  }

  void Run(const pb::RangeRequest& range, Body& out) {
    RangeQuery query = RangeQuery::From(range).value();
    query.range = who_.Locate(query.range);
    const MvccStore& keys = *store_.keys;
    const bool between_writes = keys.latest() != keys.revision() && writes_ < plan_.writes();
    const Revision same = query.revision != Revision() ? query.revision
                          : between_writes             ? Revision()
                                                       : keys.latest();
    Read(std::move(query), same, std::nullopt, out);
  }

  void Run(const pb::TxnRequest& txn, Body& out) {
    const bool succeeded = plan_.NextBranch();
    wire::AppendNumber(out.bytes, pb::TxnResponse::kSucceededFieldNumber, succeeded);
    for (const pb::RequestOp& op : succeeded ? txn.success() : txn.failure()) {
      Body body;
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

  // `same` is a revision at which the query will later give what it gives now, or 0 if there is
  // none.
  void Read(RangeQuery query, Revision same, std::optional<std::uint32_t> records_field,
            Body& out) {
    const std::size_t limit = same != Revision() ? std::min(wanted_, large_bytes_) : wanted_;
    query.records_field = records_field.value_or(query.records_field);
    RangeRead read(*store_.keys, query, who_.jail().size());
    bool whole = false;
    while (!whole && answer_bytes_ + out.bytes.size() < limit) {
      whole = read.Step(std::min(kStepBytes, limit), out.bytes);
    }
    if (whole && !records_field) read.Finish(out.bytes);
    answer_bytes_ += out.bytes.size();
    if (whole || wanted_ != kWholeAnswer) return;
    out.bytes.clear();
    query.revision = same;
    out.large.AddRange(store_.keys, std::move(query), who_.jail().size(), records_field);
  }

  void AppendPrevious(std::string& out, const Record& record) {
    if (answer_bytes_ >= wanted_) return;
    AppendRecord(out, pb::PutResponse::kPrevKvFieldNumber, record, who_.jail().size());
    answer_bytes_ += out.size();
  }

  void AppendResponse(const pb::RequestOp& op, Body& body, Body& out) const {
    // As in etcd, an inner header has only the revision, and a nested transaction's is empty.
    wire::Header header;
    if (!op.has_request_txn()) header.revision = store_.keys->latest();
    std::string head;
    wire::AppendHeader(head, header);
    // Each kind of response has the field number of its request.
    const auto kind = static_cast<std::uint32_t>(op.request_case());
    if (!body.large.empty()) {
      body.Flushed().Prepend(std::move(head));
      LargeAnswer response;
      response.AddMessage(kind, std::move(body.large));
      return out.Flushed().AddMessage(pb::TxnResponse::kResponsesFieldNumber, std::move(response));
    }
    const std::size_t size = head.size() + body.bytes.size();
    wire::AppendTag(out.bytes, pb::TxnResponse::kResponsesFieldNumber, 1 + VarintSize(size) + size);
    wire::AppendTag(out.bytes, kind, size);
    out.bytes.append(head).append(body.bytes);
  }

  Store& store_;
  const Identity& who_;
  TxnPlan& plan_;
  std::size_t wanted_;
  std::size_t large_bytes_;
  std::size_t answer_bytes_ = 0;  // The bytes of records in the answer so far.
  std::size_t writes_ = 0;
  bool deleted_ = false;
};

// As much as one slice of small keys makes.
std::size_t LargeAnswerBytes(const Store& store) {
  return std::min<std::size_t>(store.slice_keys, 1 << 30) * 128;
}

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
  TxnPlan plan(store, context.who, /*estimated=*/limits.has_value());
  HOLDFAST_TRY(plan.Add(request));
  HOLDFAST_TRY(plan.CheckQuotas());
  // What the write replaces takes lookups to find, and matters only when the cluster is nearly
  // full.
  if (limits && !CheckClusterShare(store, context.who, {cost.stored}, limits->quota).ok()) {
    HOLDFAST_TRY(CheckClusterShare(store, context.who, plan.NetGrowth(), limits->quota));
  }
  // Whether a session keeps the answer must not depend on which member wants it.
  const std::size_t kept = context.command.stamp.session != 0 ? SessionTable::kMaxAnswerBytes : 0;
  Body body;
  TxnExecutor(store, context.who, plan, context.wanted, std::max(LargeAnswerBytes(store), kept + 1))
      .Run(request, body);
  body.MoveTo(context.body, context.large);
  return {};
}
}  // namespace

Result<Outcome> ReadTxn(Store& store, const Identity& who, const pb::TxnRequest& txn) {
  TxnPlan plan(store, who, /*estimated=*/true);
  HOLDFAST_TRY(plan.Add(txn));
  Body body;
  TxnExecutor(store, who, plan, kWholeAnswer, LargeAnswerBytes(store)).Run(txn, body);
  HOLDFAST_CHECK(store.keys->latest() == store.keys->revision());
  Outcome outcome{store.keys->revision(), {}};
  body.MoveTo(outcome.body, outcome.large);
  return outcome;
}

Status ApplyPut(ApplyContext& context) {
  // Reused, so that the commonest command allocates nothing but its record.
  thread_local pb::PutRequest put;
  return ApplyWrite(context, put);
}

Status ApplyTxn(ApplyContext& context) {
  google::protobuf::Arena arena;
  auto& txn = *pb::TxnRequest::default_instance().New(&arena);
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
