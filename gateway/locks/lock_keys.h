#pragma once
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/key_range.h"
#include "core/base/ids.h"
#include "gateway/rpc/service_client.h"

// The keys that make up a lock, and how to read them.
namespace holdfast::gateway {
std::string QueueKey(std::string_view name, LeaseId lease);
// A holder that leaves a lock held for a set time moves its key to a new lease with this id. The
// key keeps its place, and its name still shows that it is a lock's.
inline LeaseId HoldingLease(LeaseId lease) { return LeaseId{Raw(lease) ^ (std::int64_t{1} << 62)}; }
// Whether the key holds or waits for this lock: it is named after its lease, as in etcd's clients.
bool IsLockKey(std::string_view name, const mvccpb::KeyValue& kv);

// For a RangeRequest or a Compare.
template <typename Ranged>
void SetQueueRange(Ranged& request, std::string_view name) {
  const KeyRange range = KeyRange::WithPrefix(std::string(name) + "/");
  request.set_key(range.begin);
  request.set_range_end(range.WireEnd());
}
// Reads the oldest key under the name, which etcd's API takes for the holder's.
pb::RangeRequest HolderRequest(std::string_view name);
// Lists the keys under the name. With `lock_keys_only`, most keys at deeper levels are left out.
pb::RangeRequest QueueRequest(std::string_view name, bool lock_keys_only);

// Reads the oldest key that passes IsLockKey, if there is one.
using FoundHolder = Result<std::optional<mvccpb::KeyValue>>;
void FindHolder(ServiceClient& service, const std::string& name,
                std::function<void(const FoundHolder&)> done);
}  // namespace holdfast::gateway
