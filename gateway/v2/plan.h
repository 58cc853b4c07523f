#pragma once
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "core/api/etcd/kv.pb.h"
#include "gateway/v2/look.h"
#include "gateway/v2/node.h"
#include "gateway/v2/path.h"
#include "gateway/v2/query.h"

// Turns a v2 write into one transaction, whose compares fail if what it rests on has changed.
namespace holdfast::gateway::v2 {
// What a write has to work with. Each attempt may change it.
struct Means {
  WallTime now{};
  // Granted for this write, by the key of their node; the request's own is under "".
  std::map<std::string, std::int64_t> leases;
  // Missing directories to mark, from the node upwards. The caller's rights may end below the top.
  std::size_t markers = kMaxDepth;
  // A delete may leave a note for watchers. A full store refuses that, but must take the delete.
  bool may_put = true;
};

struct Plan {
  // While any is wanted, the rest is not fit to use: grant them, and plan again.
  std::map<std::string, std::chrono::seconds> wanted_leases;
  std::set<std::int64_t> used_leases;

  etcdserverpb::TxnRequest txn;
  // Its node's indexes are 0 where they will be the transaction's revision.
  Event event;
  // The first answer is the node as it was, which takes the place of `event.previous`.
  bool reads_previous = false;
  std::size_t markers = 0;
  // The key of a note that a delete leaves, to be removed afterwards.
  std::string last_note;
};

// Whether it replaces whatever file is there, and so cannot lose a race with another like it.
bool IsBlind(const Query& query);

// For a write with no Objection.
Plan MakePlan(const Query& query, const Sight& sight, const Means& means);
}  // namespace holdfast::gateway::v2
