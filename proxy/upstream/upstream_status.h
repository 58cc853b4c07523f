#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/base/url.h"

namespace holdfast::proxy {
// What one possible upstream said of itself.
struct UpstreamStatus {
  Url url;
  bool etcd = false;
  ClusterId cluster{};  // Zero for an etcd that tells an anonymous caller nothing.
  // These three are as in SurveyResponse.
  std::vector<ClusterId> ancestors;
  ClusterId imported_from{};
  bool fenced = false;
  Revision revision;
  std::vector<std::string> member_urls;
  std::size_t members = 0;  // Only etcd says how many.

  std::uint64_t node = 0;  // Its member id, or its id as a proxy.
  std::string zone;
  std::string problem;
  std::uint64_t feeds = 0;
  bool inviting = false;
  std::vector<std::uint64_t> path;
  Duration round_trip{};  // With the handshakes.
};
}  // namespace holdfast::proxy
