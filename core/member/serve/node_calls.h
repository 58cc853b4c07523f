#pragma once
#include "core/member/serve/feed_server.h"
#include "core/member/serve/serving.h"
#include "core/watch/watch_hub.h"

// What a member says about itself: holdfastpb.Node.
namespace holdfast {
void ServeHealth(Serving& serving, const CallPtr& call);
void ServeDescribe(const Serving& serving, const FeedServer& feeds, const Request& request);
void ServeMetrics(const Serving& serving, const WatchHub::Counts& watches, std::size_t feeds,
                  Call& call);
}  // namespace holdfast
