#pragma once
#include <bitset>
#include <cstdint>
#include <string>

#include "core/api/etcd/kv.pb.h"
#include "core/base/random.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/workload/clients.h"

namespace holdfast::sim {
// Draws valid KV requests on a few keys: the prefix, followed by a digit.
class KvRequests {
 public:
  KvRequests(Random& random, const Ledger& history, Clients& clients, std::string prefix,
             std::size_t value_bytes)
      : random_(random),
        history_(history),
        clients_(clients),
        prefix_(std::move(prefix)),
        value_bytes_(value_bytes) {}

  etcdserverpb::TxnRequest Put();
  etcdserverpb::TxnRequest Delete(bool range);
  etcdserverpb::TxnRequest CompareAndSwap();
  etcdserverpb::TxnRequest Txn(bool nested);
  etcdserverpb::TxnRequest Read();
  // At a recent revision, which may be compacted or still to come.
  etcdserverpb::TxnRequest PastRead();
  std::string AnyKey() { return Key(random_.Below(kKeys)); }

 private:
  static constexpr std::size_t kKeys = 6;
  using KeySet = std::bitset<kKeys>;

  [[nodiscard]] std::string Key(std::size_t number) const {
    return prefix_ + std::to_string(number);
  }
  void FillPut(etcdserverpb::PutRequest& put, const std::string& key);
  void FillRange(etcdserverpb::RangeRequest& range);
  void FillCompare(etcdserverpb::Compare& compare);
  // etcd lets a branch write each key once. `written` has those that are taken, and gains more.
  void FillTxn(etcdserverpb::TxnRequest& txn, int depth, KeySet& written);
  void FillOp(etcdserverpb::RequestOp& op, int depth, KeySet& written);

  Random& random_;
  const Ledger& history_;
  Clients& clients_;
  std::string prefix_;
  std::size_t value_bytes_;
};
}  // namespace holdfast::sim
