#include "tests/sim/checks/kv_model.h"

#include <algorithm>
#include <compare>

#include "core/api/errors.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

namespace {
bool Satisfies(const pb::Compare& compare, const Version& key) {
  const std::strong_ordering order =
      compare.target() == pb::Compare::VERSION  ? key.version <=> compare.version()
      : compare.target() == pb::Compare::CREATE ? key.create_revision <=> compare.create_revision()
      : compare.target() == pb::Compare::MOD    ? key.revision <=> compare.mod_revision()
      : compare.target() == pb::Compare::LEASE  ? key.lease <=> compare.lease()
                                                : key.value <=> compare.value();
  return compare.result() == pb::Compare::EQUAL     ? std::is_eq(order)
         : compare.result() == pb::Compare::GREATER ? std::is_gt(order)
         : compare.result() == pb::Compare::LESS    ? std::is_lt(order)
                                                    : std::is_neq(order);
}

template <typename Request>
KeyRange RangeOf(const Request& request) {
  return KeyRange::FromWire(request.key(), request.range_end());
}

std::int64_t SizeOf(const std::vector<Version>& keys) {
  std::int64_t bytes = 0;
  for (const Version& key : keys) bytes += std::ssize(key.key) + std::ssize(key.value);
  return bytes;
}

class ModelTxn {
 public:
  ModelTxn(const Ledger& history, std::int64_t revision) : history_(history), revision_(revision) {}

  Status Run(const pb::TxnRequest& txn) {
    const bool succeeded =
        std::ranges::all_of(txn.compare(), [&](const pb::Compare& each) { return Holds(each); });
    effect.answer.numbers.push_back(succeeded ? 1 : 0);
    for (const pb::RequestOp& op : succeeded ? txn.success() : txn.failure()) {
      if (op.has_request_range()) HOLDFAST_TRY(Run(op.request_range()));
      if (op.has_request_put()) HOLDFAST_TRY(Run(op.request_put()));
      if (op.has_request_delete_range()) Run(op.request_delete_range());
      if (op.has_request_txn()) HOLDFAST_TRY(Run(op.request_txn()));
    }
    return {};
  }

  // A write may leave a tenant over a limit only if it adds nothing.
  [[nodiscard]] Status Check(const TenantQuota& quota) const {
    if (quota.prefix.empty() || effect.changes.empty()) return {};
    const KeyRange own = KeyRange::WithPrefix(quota.prefix);
    const std::vector<Version> before = history_.Range(own, revision_);
    const std::vector<Version> after = Current(own);
    if (std::ssize(after) > std::max(quota.max_keys, std::ssize(before)) ||
        SizeOf(after) > std::max(quota.max_bytes, SizeOf(before))) {
      return errors::kOverQuota;
    }
    return {};
  }

  KvEffect effect;

 private:
  // Compares, nested ones too, see none of the transaction's own writes.
  [[nodiscard]] bool Holds(const pb::Compare& compare) const {
    const std::vector<Version> keys = history_.Range(RangeOf(compare), revision_);
    if (keys.empty()) return compare.target() != pb::Compare::VALUE && Satisfies(compare, {});
    return std::ranges::all_of(keys, [&](const Version& key) { return Satisfies(compare, key); });
  }

  [[nodiscard]] std::vector<Version> Current(const KeyRange& range) const {
    std::vector<Version> keys = history_.Range(range, revision_);
    for (const Version& change : effect.changes) {
      if (!range.Contains(change.key)) continue;
      auto place = std::ranges::lower_bound(keys, change.key, {}, &Version::key);
      if (place != keys.end() && place->key == change.key) place = keys.erase(place);
      if (!change.deleted()) keys.insert(place, change);
    }
    return keys;
  }

  void Change(Version change) {
    effect.answer.wrote = true;
    effect.changes.push_back(std::move(change));
  }

  Status Run(const pb::RangeRequest& range) {
    if (range.revision() > revision_) return errors::kFutureRevision;
    std::vector<Version> keys = range.revision() == 0
                                    ? Current(RangeOf(range))
                                    : history_.Range(RangeOf(range), range.revision());
    effect.answer.numbers.push_back(std::ssize(keys));
    if (range.sort_target() == pb::RangeRequest::CREATE)
      std::ranges::stable_sort(keys, {}, &Version::create_revision);
    if (range.limit() > 0 && std::ssize(keys) > range.limit()) keys.resize(range.limit());
    std::ranges::move(keys, std::back_inserter(effect.answer.keys));
    return {};
  }

  Status Run(const pb::PutRequest& put) {
    const std::vector<Version> old = Current(KeyRange::FromWire(put.key(), ""));
    Version next{put.key(), put.value(), revision_ + 1, revision_ + 1, 1, put.lease()};
    if (old.empty() && (put.ignore_value() || put.ignore_lease())) return errors::kKeyNotFound;
    if (!old.empty()) {
      next.create_revision = old[0].create_revision;
      next.version = old[0].version + 1;
      if (put.ignore_value()) next.value = old[0].value;
      if (put.ignore_lease()) next.lease = old[0].lease;
      if (put.prev_kv()) effect.answer.keys.push_back(old[0]);
    }
    Change(std::move(next));
    return {};
  }

  void Run(const pb::DeleteRangeRequest& erase) {
    const std::vector<Version> keys = Current(RangeOf(erase));
    effect.answer.numbers.push_back(std::ssize(keys));
    for (const Version& key : keys) {
      if (erase.prev_kv()) effect.answer.keys.push_back(key);
      Change({key.key, "", revision_ + 1});
    }
  }

  const Ledger& history_;
  std::int64_t revision_;
};

void AppendAnswer(const pb::TxnResponse& response, KvAnswer& answer) {
  const auto append = [&](const auto& kvs) {
    for (const mvccpb::KeyValue& kv : kvs) answer.keys.push_back(VersionOf(kv));
  };
  answer.numbers.push_back(response.succeeded() ? 1 : 0);
  for (const pb::ResponseOp& op : response.responses()) {
    if (op.has_response_range()) {
      answer.numbers.push_back(op.response_range().count());
      append(op.response_range().kvs());
    } else if (op.has_response_put()) {
      answer.wrote = true;
      if (op.response_put().has_prev_kv())
        answer.keys.push_back(VersionOf(op.response_put().prev_kv()));
    } else if (op.has_response_delete_range()) {
      answer.wrote |= op.response_delete_range().deleted() > 0;
      answer.numbers.push_back(op.response_delete_range().deleted());
      append(op.response_delete_range().prev_kvs());
    } else {
      AppendAnswer(op.response_txn(), answer);
    }
  }
}
}  // namespace

KvAnswer Flatten(const pb::TxnResponse& response) {
  KvAnswer answer;
  AppendAnswer(response, answer);
  return answer;
}

Result<KvEffect> Execute(const pb::TxnRequest& txn, const Ledger& history, std::int64_t revision,
                         const TenantQuota& quota) {
  ModelTxn model(history, revision);
  HOLDFAST_TRY(model.Run(txn));
  HOLDFAST_TRY(model.Check(quota));
  return std::move(model.effect);
}
}  // namespace holdfast::sim
