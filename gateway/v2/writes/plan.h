#pragma once
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "core/api/etcd/kv.pb.h"
#include "gateway/v2/node.h"
#include "gateway/v2/path.h"
#include "gateway/v2/path_reader.h"
#include "gateway/v2/query.h"

// Translates a v2 write into one transaction, whose compares fail if the state that it was planned
// from has changed.
namespace holdfast::gateway::v2 {
// What a write carries from one attempt to the next.
struct WriteContext {
  WallTime now{};
  // The leases granted for this write, by their node's key. The request's own node is under "".
  std::map<std::string, std::int64_t> leases;
  // How many missing parents get a marker, nearest first. The caller may be denied the others.
  std::size_t markers = kMaxDepth;
  // Whether a delete may put a metadata key for watchers. A full store refuses any put.
  bool may_put = true;
};

struct Plan {
  // If this is not empty, the rest of the plan is invalid: grant these leases, and plan again.
  std::map<std::string, std::chrono::seconds> wanted_leases;
  std::set<std::int64_t> used_leases;

  etcdserverpb::TxnRequest txn;
  // Its node's indexes are 0 where they will be the transaction's revision.
  Event event;
  // If set, the transaction's first response is the node as it was, and replaces `event.previous`.
  bool reads_previous = false;
  std::size_t markers = 0;
  // The metadata key that a delete leaves for watchers, to be removed afterwards.
  std::string leftover_key;
};

// Whether the write replaces whatever file is there, and so cannot conflict with another like it.
bool IsUnconditionalSet(const KeysQuery& query);

// Returns the error with which v2 refuses this write in this state, if any. Of several, it returns
// the one that etcd would.
std::optional<Failure> CheckWrite(const KeysQuery& query, const PathState& state);

// The write must have passed CheckWrite.
Plan MakePlan(const KeysQuery& query, const PathState& state, const WriteContext& context);
}  // namespace holdfast::gateway::v2
