#pragma once
#include <functional>
#include <string>
#include <vector>

#include "core/base/result.h"
#include "core/base/url.h"
#include "core/env/member_options.h"

// The members that found a cluster: from --initial-cluster, from a restore, or from DNS.
namespace holdfast {
// Each entry is NAME=URL. A name may have several.
Result<std::vector<Founder>> ParseInitialCluster(const std::vector<std::string>& entries);

// etcd's restore fixes the members, so people leave --initial-cluster out when they start them.
// Each would then found a cluster of its own. So the restore leaves its list in this file, one
// entry to a line.
constexpr const char* kRestoredClusterName = "initial-cluster";
// Empty unless the directory holds a restored state with such a list.
Result<std::vector<Founder>> ReadRestoredCluster(const std::string& data_dir);

// The two lookups that discovery makes. Both block, and give nothing if they fail.
struct Dns {
  std::function<std::vector<Url>(const std::string& name)> srv;
  std::function<std::vector<Url>(const Url& url)> addresses;
};
Dns SystemDns();

// etcd's --discovery-srv and --discovery-srv-name.
struct SrvDomain {
  std::string domain;
  std::string suffix;
};

// The targets of _SERVICE-ssl._tcp.DOMAIN as https URLs, and of _SERVICE._tcp.DOMAIN as http URLs.
Result<std::vector<Url>> DiscoverUrls(const Dns& dns, std::string_view service,
                                      const SrvDomain& where);
// Sets the member's initial cluster. DNS tells no names, so each founder is named by its URL. The
// member's own is the one that shares an address with its peer URLs, and takes their place.
Status DiscoverInitialCluster(const Dns& dns, const SrvDomain& where, MemberOptions& member);
}  // namespace holdfast
