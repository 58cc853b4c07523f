#pragma once
#include "conf/setting.h"

namespace holdfast::conf {
Table ServeTable();
Table ProxyTable();
// How every client command reaches a cluster and prints its answer.
Group ClientGroup();

// The flags of etcd 3.4 to 3.6, and of its grpc-proxy, that are ignored or refused.
Group EtcdServerGroup();
Group EtcdProxyGroup();
Group EtcdCommonGroup();
}  // namespace holdfast::conf
