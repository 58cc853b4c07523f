#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/state/apply/handlers.h"
#include "core/state/apply/large_answer.h"
#include "core/state/apply/request_cost.h"
#include "core/state/apply/request_ranges.h"
#include "core/state/apply/txn_plan.h"
#include "core/state/mvcc/reads/range_read.h"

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
    if (put.prev_kv() && old != nullptr) AppendPrevious(*old, out);
  }

  void Run(const pb::DeleteRangeRequest& erase, Body& out) {
    const KeyRange range = who_.Locate(KeyRange::FromWire(erase.key(), erase.range_end()));
    if (erase.prev_kv()) {
      RangeQuery query;
      query.range = range;
      Read(std::move(query), /*slow=*/false, pb::DeleteRangeResponse::kPrevKvsFieldNumber, out);
    }
    ++writes_;
    const std::int64_t deleted = DeleteRange(store_, range);
    wire::AppendNumber(out.bytes, pb::DeleteRangeResponse::kDeletedFieldNumber, deleted);
  }

  void Run(const pb::RangeRequest& range, Body& out) {
    RangeQuery query = RangeQuery::From(range).value();
    query.range = who_.Locate(query.range);
    Read(std::move(query), plan_.slow(range), std::nullopt, out);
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

  // A revision at which the query will later give what it gives now, or 0 if there is none.
  Revision SameLater(const RangeQuery& query) {
    if (query.revision != Revision()) return query.revision;
    const MvccStore& keys = *store_.keys;
    if (keys.latest() == keys.revision() || writes_ == plan_.writes()) return keys.latest();
    if (!plan_.Writes(query.range, 0, writes_)) return keys.revision();
    return plan_.Writes(query.range, writes_, plan_.writes()) ? Revision() : keys.latest();
  }

  void Read(RangeQuery query, bool slow, std::optional<std::uint32_t> records_field, Body& out) {
    if (wanted_ == 0) return;
    query.records_field = records_field.value_or(query.records_field);
    RangeRead read(*store_.keys, query, who_.jail().size());
    bool whole = false;
    const auto read_until = [&](std::size_t limit) {
      while (!whole && answer_bytes_ + out.bytes.size() < limit) {
        whole = read.Step(std::min(kStepBytes, limit), out.bytes);
      }
    };
    if (!slow) read_until(std::min(wanted_, large_bytes_));
    const Revision same = whole ? Revision() : SameLater(query);
    if (same == Revision()) read_until(wanted_);
    if (whole && !records_field) read.Finish(out.bytes);
    answer_bytes_ += out.bytes.size();
    if (same == Revision()) return;
    out.bytes.clear();
    query.revision = same;
    out.large.AddRange(store_.keys, std::move(query), who_.jail().size(), records_field);
  }

  void AppendPrevious(const Record& record, Body& out) {
    if (answer_bytes_ >= wanted_) return;
    constexpr std::uint32_t kField = pb::PutResponse::kPrevKvFieldNumber;
    if (answer_bytes_ < large_bytes_ || record.mod_revision() > store_.keys->revision()) {
      AppendRecord(out.bytes, kField, record, who_.jail().size());
      answer_bytes_ += out.bytes.size();
      return;
    }
    RangeQuery query;
    query.range = KeyRange::FromWire(record.key(), {});
    query.revision = store_.keys->revision();
    out.large.AddRange(store_.keys, std::move(query), who_.jail().size(), kField);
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
  RangeVerdicts verdicts;
  if (limits) {
    if constexpr (std::is_same_v<Request, pb::TxnRequest>) {
      auto& [entry, checks] = store.range_compares;
      if (std::exchange(entry, context.entry.index) != context.entry.index) checks.clear();
      std::optional<RangeVerdicts> known = CheckRangeCompares(store, context.who, request, checks);
      if (!known) return errors::kDeletionUnfinished;
      checks.clear();
      verdicts = std::move(*known);
    }
    cost = EstimateCost(store, context.who, request, {.max_work = limits->work});
    if (cost.work > limits->work || cost.stored > limits->stored) {
      return store.keys->deleting() ? errors::kDeletionUnfinished : errors::kCostChanged;
    }
  }
  TxnPlan plan(store, context.who, /*estimated=*/limits.has_value(), std::move(verdicts));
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

Result<Outcome> ReadTxn(Store& store, const Identity& who, const pb::TxnRequest& txn,
                        std::vector<RangeCheck>& checks) {
  std::optional<RangeVerdicts> verdicts = CheckRangeCompares(store, who, txn, checks);
  if (!verdicts) return errors::kDeletionUnfinished;
  TxnPlan plan(store, who, /*estimated=*/true, std::move(*verdicts));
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
  MvccStore& keys = *context.store.keys;
  const Revision revision(request.revision());
  Status status = keys.Compact(KeyRange::WithPrefix(prefix), revision);
  // A tenant's first prefix stands for all that it owns.
  const Access::NamedTenant* owner = context.store.access.TenantOwning(prefix);
  if (owner == nullptr || owner->second.prefix != prefix) return status;
  for (const std::string& further : owner->second.further_prefixes) {
    const KeyRange range = KeyRange::WithPrefix(further);
    if (context.who.Check(Right::kWrite, range).ok() && keys.Compact(range, revision).ok()) {
      status = {};
    }
  }
  return status;
}

Status ApplyCompactUnowned(ApplyContext& context, const pb::CompactionRequest& request) {
  bool any = false;
  for (const KeyRange& range : context.store.access.UnownedRanges()) {
    any |= context.store.keys->Compact(range, Revision(request.revision())).ok();
  }
  return any ? Status() : errors::kCompacted;
}
}  // namespace holdfast
