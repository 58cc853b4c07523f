#pragma once
#include <cstdint>
#include <span>
#include <vector>

#include "core/api/etcd/key_value.pb.h"
#include "gateway/v2/node.h"

// What v3's changes mean in v2.
namespace holdfast::gateway::v2 {
// The changes are those of one revision, with their previous values. A directory that goes is one
// event, whatever it held.
std::vector<Event> EventsOf(std::span<const mvccpb::Event* const> changes, WallTime now);

// For a node that went in `revision`. `note` is what is under its note's key since then, or null.
Event RemovalOf(Node gone, const mvccpb::KeyValue* note, std::int64_t revision, WallTime now);
}  // namespace holdfast::gateway::v2
