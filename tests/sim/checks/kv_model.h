#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/base/result.h"
#include "tests/sim/checks/ledger.h"

// What etcd's KV requests mean, written apart from the store so that each checks the other.
namespace holdfast::sim {
// An answer without its headers, flattened in the order of its parts.
struct KvAnswer {
  std::vector<std::int64_t> numbers;  // Branches taken, and counts of keys found or deleted.
  std::vector<Version> keys;
  bool wrote = false;

  bool operator==(const KvAnswer&) const = default;
};

// The limits on the keys under one prefix. An empty prefix means that there are none.
struct TenantQuota {
  std::string prefix;
  std::int64_t max_keys = 0;
  std::int64_t max_bytes = 0;
};

struct KvEffect {
  KvAnswer answer;
  std::vector<Version> changes;  // Of the next revision.
};

KvAnswer Flatten(const etcdserverpb::TxnResponse& response);

// Runs a transaction on the keys as they were at `revision`. Leases are taken to exist.
Result<KvEffect> Execute(const etcdserverpb::TxnRequest& txn, const Ledger& history,
                         std::int64_t revision, const TenantQuota& quota);
}  // namespace holdfast::sim
