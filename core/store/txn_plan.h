#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "core/store/store.h"

namespace etcdserverpb {
class Compare;
class DeleteRangeRequest;
class PutRequest;
class RangeRequest;
class TxnRequest;
}  // namespace etcdserverpb

namespace holdfast {
// The first half of a write: against the state as it was before, it picks the branches and finds
// whatever would fail. Running the same requests in the same order then cannot.
class TxnPlan {
 public:
  // The most that the ranges of one transaction may read, as they are not served in slices.
  static constexpr std::int64_t kMaxReadBytes = std::int64_t{1} << 30;

  TxnPlan(const Store& store, const Identity& who) : store_(store), who_(who) {}

  Status Add(const etcdserverpb::PutRequest& put);
  Status Add(const etcdserverpb::TxnRequest& txn);
  // After the last Add. A write passes if it leaves a tenant within its quotas, or no further over.
  Status CheckQuotas() const;

  // For running it: whether the next transaction succeeds, and what the key of the next put with
  // ignore_value or ignore_lease held.
  bool NextBranch() { return branches_[next_branch_++]; }
  const Record& NextKept() { return *kept_[next_kept_++]; }

 private:
  struct Growth {
    const Access::NamedTenant* tenant;
    std::string key;
    std::int64_t size;
  };

  Status Add(const etcdserverpb::RangeRequest& range);
  [[nodiscard]] bool Holds(const etcdserverpb::Compare& compare) const;
  Status CheckQuota(const Access::NamedTenant& tenant) const;

  const Store& store_;
  const Identity& who_;
  std::vector<bool> branches_;
  std::size_t next_branch_ = 0;
  std::vector<const Record*> kept_;
  std::size_t next_kept_ = 0;
  std::vector<Growth> growth_;
  KeySet deleted_;
  std::int64_t read_bytes_ = 0;
};

// The key as it is stored. `room` holds it if it is not `key` itself.
std::string_view StoredKey(const Identity& who, const std::string& key, std::string& room);
}  // namespace holdfast
