#pragma once
#include <cstddef>

#include "conf/setting.h"
#include "core/base/instant.h"
#include "core/base/result.h"

// The settings of `holdfast serve` and `holdfast proxy`.
namespace holdfast::cli {
// With --join or --bootstrap, these replace the defaults of --voters and --dead-member-timeout.
constexpr std::size_t kVotersWhenJoining = 3;
constexpr Duration kDeadMemberTimeoutWhenJoining = 5min;

conf::Table ServeTable();
conf::Table ProxyTable();

// The flags of etcd 3.4 to 3.6, and of its grpc-proxy, that set nothing here.
conf::Group EtcdServerGroup();
conf::Group EtcdProxyGroup();
conf::Group EtcdCommonGroup();
// Refuses an item of --feature-gates that is unknown, or that asks for something that we lack.
Status CheckFeatureGates(const std::vector<std::string>& gates);
}  // namespace holdfast::cli
