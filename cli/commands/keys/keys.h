#pragma once
#include "cli/client/invocation.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/watch.pb.h"

// The parts of `get`, `ls` and `watch` that have a file of their own.
namespace holdfast::cli {
// With --after, waits until the command's key or prefix has changed. Returns false, and says so, if
// --wait passes first.
Result<bool> AwaitChange(Session& session, bool prefix);
// `ls --separator` and `ls --count`, of the keys that `request` lists.
Outcome Browse(Session& session, pb::RangeRequest request);
// `watch KEY -- COMMAND`.
Outcome RunOnChanges(Session& session, const pb::WatchCreateRequest& request);
}  // namespace holdfast::cli
