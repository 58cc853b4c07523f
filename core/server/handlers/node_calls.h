#pragma once
#include <string>
#include <vector>

#include "core/server/serving.h"
#include "core/watch/watch_hub.h"

// What a member says about itself: holdfastpb.Node.
namespace holdfast {
std::vector<std::string> RaisedAlarms(const Store& store);

void ServeHealth(Serving& serving, const CallPtr& call);
void ServeDescribe(Serving& serving, const Request& request);
void ServeEvents(const Serving& serving, Call& call);
void ServeMetrics(const Serving& serving, const WatchHub::Counts& watches, std::size_t feeds,
                  Call& call);
}  // namespace holdfast
