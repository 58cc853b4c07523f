#pragma once
#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/base/url.h"
#include "core/watch/watch_hub.h"

namespace holdfast {
// A Holdfast cluster, and its members' client URLs.
struct KnownMembers {
  ClusterId cluster{};
  std::vector<std::string> urls;
};

struct ProxyOptions {
  // Members, other proxies or an etcd cluster. Any one member is enough to find the rest.
  std::vector<Url> endpoints;
  // From its last run. They are used if none of the endpoints answers.
  KnownMembers remembered;
  // How members list this proxy.
  std::string name;
  std::string zone;
  // When there are any, MemberList names this proxy at these URLs in place of the members.
  std::vector<std::string> advertise_urls;
  // The proxy's own token, shown upstream. It needs none, but to fill `cache_prefixes` before a
  // client reads them, or to speak for certificates' users without a certificate of its own.
  std::string token;
  // The proxy's certificate is what lets it into the cluster, and not all of its own callers need
  // one. Those without are then served only while the cluster has auth on.
  bool guard_listener = false;
  // Kept in the cache whether or not they are read.
  std::vector<std::string> cache_prefixes;
  // By prefix, the max_stale of the clients' reads that give none.
  std::map<std::string, Duration> default_max_stale;
  // The cache's budget. With 0, every read is forwarded.
  std::size_t cache_bytes = 64 << 20;
  Duration watch_progress_interval = WatchOptions().progress_interval;
  Duration slow_request = 300ms;  // A call that takes this long is logged. Zero logs none.
};
}  // namespace holdfast
