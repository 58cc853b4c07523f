#pragma once
#include <cstdint>
#include <functional>
#include <vector>

#include "core/api/etcd/key_value.pb.h"
#include "gateway/v2/node.h"

// What v3's changes mean in v2.
namespace holdfast::gateway::v2 {
// Tells of the events of one revision, in the order of their keys, for as long as `tell` returns
// true. The changes come with their previous values. A directory that goes is one event, whatever
// it held.
void ForEachEvent(std::vector<const mvccpb::Event*> changes, WallTime now,
                  const std::function<bool(Event)>& tell);

// For a node that went in `revision`. `note` is what is under its note's key since then, or null.
Event RemovalOf(Node gone, const mvccpb::KeyValue* note, std::int64_t revision, WallTime now);
}  // namespace holdfast::gateway::v2
