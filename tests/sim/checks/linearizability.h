#pragma once
#include <cstdint>
#include <vector>

#include "core/api/key_range.h"
#include "tests/sim/checks/kv_model.h"
#include "tests/sim/checks/lease_check.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/checks/operation.h"

namespace holdfast::sim {
// Who else may write, and what may refuse a write.
struct KvRules {
  KeyRange own_keys;               // Only the operations and their leases change these,
  std::int64_t own_revisions = 1;  // in the revisions after this one.
  TenantQuota quota;
  // The store is so small that it drops history and refuses writes by itself.
  bool short_of_space = false;
  std::int64_t highest_compaction = 0;  // That was asked for.
};

// Revisions name one order of all writes, so there is no need to search for one. The operations are
// linearizable if the model gives each answer at its revision, each revision is the work of one
// request or of one lease's end, and the order fits real time.
Problem CheckLinearizable(const Ledger& history, const std::vector<Operation>& operations,
                          const LeaseCheck& leases, const KvRules& rules);
}  // namespace holdfast::sim
