#pragma once
#include <cstddef>

#include "conf/setting.h"
#include "core/base/instant.h"

// The settings of `holdfast serve` and `holdfast proxy`.
namespace holdfast::cli {
// With --join or --bootstrap, these replace the defaults of --voters and --dead-member-timeout.
constexpr std::size_t kVotersWhenJoining = 3;
constexpr Duration kDeadMemberTimeoutWhenJoining = 5min;

conf::Table ServeTable();
conf::Table ProxyTable();

// The flags of etcd 3.4 to 3.6, and of its grpc-proxy, that are ignored or refused.
conf::Group EtcdServerGroup();
conf::Group EtcdProxyGroup();
conf::Group EtcdCommonGroup();
}  // namespace holdfast::cli
