#include "core/state/apply/validate.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/api/errors.h"
#include "core/auth/key_set.h"
#include "core/state/mvcc/reads/range_answer.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;
using Ops = google::protobuf::RepeatedPtrField<pb::RequestOp>;

class TxnValidator {
 public:
  explicit TxnValidator(std::size_t max_ops) : ops_left_(max_ops * kTotalOpsFactor) {}

  // As in etcd, a nested transaction may be as wide as what its parents left of the limit.
  Status Check(const pb::TxnRequest& txn, std::size_t max_width, std::size_t depth) {
    const auto compares = static_cast<std::size_t>(txn.compare_size());
    const auto successes = static_cast<std::size_t>(txn.success_size());
    const auto failures = static_cast<std::size_t>(txn.failure_size());
    const std::size_t width = std::max({compares, successes, failures});
    if (width > max_width || compares + successes + failures > ops_left_) {
      return errors::kTooManyOperations.Because("--max-txn-ops sets the limit");
    }
    if (depth > kMaxTxnDepth) {
      return errors::kTooManyOperations.Because(
          fmt::format("transactions nest at most {} deep", kMaxTxnDepth));
    }
    ops_left_ -= compares + successes + failures;
    for (const pb::Compare& compare : txn.compare()) {
      if (compare.key().empty()) return errors::kEmptyKey;
    }
    for (const Ops* branch : {&txn.success(), &txn.failure()}) {
      for (const pb::RequestOp& op : *branch) HOLDFAST_TRY(Check(op, max_width - width, depth));
    }
    return {};
  }

  [[nodiscard]] TxnShape shape() const { return shape_; }

 private:
  Status Check(const pb::RequestOp& op, std::size_t max_width, std::size_t depth) {
    if (!op.request_range().serializable()) shape_.serializable = false;
    switch (op.request_case()) {
      case pb::RequestOp::kRequestRange:
        HOLDFAST_TRY(RangeQuery::From(op.request_range()));
        return {};
      case pb::RequestOp::kRequestPut:
        shape_.puts = true;
        return ValidatePut(op.request_put());
      case pb::RequestOp::kRequestDeleteRange:
        shape_.deletes = true;
        return ValidateDelete(op.request_delete_range());
      case pb::RequestOp::kRequestTxn:
        return Check(op.request_txn(), max_width, depth + 1);
      case pb::RequestOp::REQUEST_NOT_SET:
        break;
    }
    return errors::kKeyNotFound.Because("an operation of the transaction holds no request");
  }

  std::size_t ops_left_;
  TxnShape shape_;
};

// The keys that some operations might write.
struct WriteSet {
  std::set<std::string_view> puts;
  KeySet deletes;

  [[nodiscard]] bool Overlaps(const WriteSet& later) const {
    const auto put_again = [&](std::string_view key) {
      return puts.contains(key) || deletes.Contains(key);
    };
    const auto deletes_a_put = [&](const KeyRange& range) {
      const auto put = puts.lower_bound(range.begin);
      return put != puts.end() && range.Contains(*put);
    };
    return std::ranges::any_of(later.puts, put_again) ||
           std::ranges::any_of(later.deletes.ranges(), deletes_a_put);
  }
  void Join(WriteSet other) {
    puts.merge(other.puts);
    for (const KeyRange& range : other.deletes.ranges()) deletes.Add(range);
  }
};

// Adds the keys that either branch might write. Only one branch runs, so the two cannot overlap.
Status CollectWrites(const pb::TxnRequest& txn, WriteSet& either) {
  for (const Ops* branch : {&txn.success(), &txn.failure()}) {
    WriteSet all;
    for (const pb::RequestOp& op : *branch) {
      WriteSet one;
      if (op.has_request_put()) one.puts.insert(op.request_put().key());
      if (op.has_request_txn()) HOLDFAST_TRY(CollectWrites(op.request_txn(), one));
      if (op.has_request_delete_range()) {
        const pb::DeleteRangeRequest& erase = op.request_delete_range();
        KeyRange range = KeyRange::FromWire(erase.key(), erase.range_end());
        // etcd lets a delete with no end pass, so a transaction can replace everything.
        if (!range.end.empty()) one.deletes.Add(std::move(range));
      }
      if (all.Overlaps(one)) return errors::kDuplicateKey;
      all.Join(std::move(one));
    }
    either.Join(std::move(all));
  }
  return {};
}
}  // namespace

Status ValidatePut(const pb::PutRequest& put) {
  if (put.key().empty()) return errors::kEmptyKey;
  if (put.ignore_value() && !put.value().empty()) return errors::kValueProvided;
  if (put.ignore_lease() && put.lease() != 0) return errors::kLeaseProvided;
  return {};
}

Status ValidateDelete(const pb::DeleteRangeRequest& erase) {
  return erase.key().empty() ? Status(errors::kEmptyKey) : Status();
}

Result<TxnShape> ValidateTxn(const pb::TxnRequest& txn, std::size_t max_ops) {
  TxnValidator validator(max_ops);
  HOLDFAST_TRY(validator.Check(txn, max_ops, 1));
  TxnShape shape = validator.shape();
  // etcd would answer bare compares from a stale copy, although nobody asked for that.
  if (txn.success().empty() && txn.failure().empty()) shape.serializable = false;
  WriteSet writes;
  if (shape.puts) HOLDFAST_TRY(CollectWrites(txn, writes));
  return shape;
}
}  // namespace holdfast
