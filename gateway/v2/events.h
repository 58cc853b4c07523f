#pragma once
#include <cstdint>
#include <functional>
#include <vector>

#include "core/api/etcd/key_value.pb.h"
#include "gateway/v2/node.h"

// Translates v3's watch events into v2's.
namespace holdfast::gateway::v2 {
// Calls `visit` for the events of one revision, in the order of their keys, until it returns false.
// The changes must have their previous values. A deleted directory is one event, whatever it held.
// `gone` is the marker of the last one, and lets a large revision be given in several calls.
void ForEachEvent(std::vector<const mvccpb::Event*> changes, WallTime now, std::string& gone,
                  const std::function<bool(Event)>& visit);

// Returns the event for a node that was removed in `revision`. `metadata` is the node's metadata
// key after that revision, or null.
Event RemovalOf(Node gone, const mvccpb::KeyValue* metadata, std::int64_t revision, WallTime now);
}  // namespace holdfast::gateway::v2
