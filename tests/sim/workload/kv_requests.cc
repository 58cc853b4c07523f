#include "tests/sim/workload/kv_requests.h"

#include <algorithm>
#include <vector>

namespace holdfast::sim {
namespace pb = etcdserverpb;

void KvRequests::FillPut(pb::PutRequest& put, const std::string& key) {
  put.set_key(key);
  put.set_prev_kv(random_.Percent(15));
  put.set_value(clients_.NewValue(value_bytes_ / 2 + random_.Below(value_bytes_)));
}

void KvRequests::FillRange(pb::RangeRequest& range) {
  const std::size_t first = random_.Below(kKeys);
  range.set_key(Key(first));
  if (random_.Percent(75)) return;
  range.set_range_end(Key(first + 1 + random_.Below(kKeys - first)));
  if (random_.Percent(25)) range.set_limit(2);
}

// Most compares are with what the key holds as they are sent, so that both branches are taken.
void KvRequests::FillCompare(pb::Compare& compare) {
  const std::size_t number = random_.Below(kKeys);
  const std::vector<Version> found = history_.StateAt(Key(number), history_.revision());
  const Version now = found.empty() ? Version() : found[0];
  compare.set_key(Key(number));
  if (random_.Percent(15)) compare.set_range_end(Key(kKeys));
  if (random_.Percent(30)) compare.set_result(pb::Compare::CompareResult(random_.Below(4)));
  compare.set_target(pb::Compare::CompareTarget(random_.Below(5)));
  if (compare.target() == pb::Compare::VERSION) compare.set_version(now.version);
  if (compare.target() == pb::Compare::CREATE) compare.set_create_revision(now.create_revision);
  if (compare.target() == pb::Compare::MOD) compare.set_mod_revision(now.revision);
  if (compare.target() == pb::Compare::VALUE) compare.set_value(now.value);
  if (compare.target() == pb::Compare::LEASE) compare.set_lease(now.lease);
}

void KvRequests::FillOp(pb::RequestOp& op, int depth, KeySet& written) {
  if (depth > 0 && random_.Percent(50))
    return FillTxn(*op.mutable_request_txn(), depth - 1, written);
  const std::size_t number = random_.Below(kKeys);
  const std::uint64_t choice = random_.Below(100);
  if (written[number] || choice < 20) return FillRange(*op.mutable_request_range());
  written[number] = true;
  if (choice < 85) {
    pb::PutRequest& put = *op.mutable_request_put();
    FillPut(put, Key(number));
    put.set_ignore_lease(random_.Percent(5));
    put.set_ignore_value(random_.Percent(5));
    if (put.ignore_value()) put.clear_value();
    return;
  }
  std::size_t end = number + 1;
  while (end < kKeys && !written[end] && random_.Percent(40)) written[end++] = true;
  pb::DeleteRangeRequest& erase = *op.mutable_request_delete_range();
  erase.set_key(Key(number));
  erase.set_range_end(Key(end));
  erase.set_prev_kv(random_.Percent(50));
}

void KvRequests::FillTxn(pb::TxnRequest& txn, int depth, KeySet& written) {
  for (std::uint64_t left = 1 + random_.Below(2); left > 0; --left) FillCompare(*txn.add_compare());
  KeySet on_failure = written;
  for (std::uint64_t left = 1 + random_.Below(3); left > 0; --left)
    FillOp(*txn.add_success(), depth, written);
  for (std::uint64_t left = random_.Below(3); left > 0; --left)
    FillOp(*txn.add_failure(), depth, on_failure);
  written |= on_failure;
}

pb::TxnRequest KvRequests::Put() {
  pb::TxnRequest txn;
  FillPut(*txn.add_success()->mutable_request_put(), AnyKey());
  return txn;
}

pb::TxnRequest KvRequests::Delete(bool range) {
  pb::TxnRequest txn;
  pb::DeleteRangeRequest& erase = *txn.add_success()->mutable_request_delete_range();
  const std::size_t first = random_.Below(kKeys);
  erase.set_key(Key(first));
  if (range) erase.set_range_end(Key(first + 1 + random_.Below(kKeys - first)));
  erase.set_prev_kv(random_.Percent(50));
  return txn;
}

pb::TxnRequest KvRequests::CompareAndSwap() {
  pb::TxnRequest txn = Put();
  pb::Compare& compare = *txn.add_compare();
  compare.set_key(txn.success(0).request_put().key());
  compare.set_target(pb::Compare::MOD);
  const std::vector<Version> found = history_.StateAt(compare.key(), history_.revision());
  compare.set_mod_revision(found.empty() ? 0 : found[0].revision);
  return txn;
}

pb::TxnRequest KvRequests::Txn(bool nested) {
  pb::TxnRequest txn;
  KeySet written;
  FillTxn(txn, nested ? 2 : 0, written);
  return txn;
}

pb::TxnRequest KvRequests::Read() {
  pb::TxnRequest txn;
  pb::RangeRequest& range = *txn.add_success()->mutable_request_range();
  FillRange(range);
  range.set_serializable(random_.Percent(20));
  return txn;
}

pb::TxnRequest KvRequests::PastRead() {
  pb::TxnRequest txn = Read();
  const auto back = static_cast<std::int64_t>(random_.Below(80));
  txn.mutable_success(0)->mutable_request_range()->set_revision(
      std::max(history_.base() + 1, history_.revision() + 4 - back));
  return txn;
}
}  // namespace holdfast::sim
