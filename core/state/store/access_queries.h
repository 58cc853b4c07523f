#pragma once
#include <string>
#include <string_view>

#include "core/api/tenant.pb.h"
#include "core/state/store/store.h"

namespace holdfast {
// Answers a method of etcd's Auth or of holdfastpb.Access that only reads, without the header.
Result<std::string> QueryAccess(const Store& store, Method method, std::string_view request,
                                ClusterTime now);

// The tenant must exist. It leaves out history_bytes, which differs between members.
void DescribeTenant(const Store& store, const std::string& name, ClusterTime now,
                    holdfastpb::Tenant& out);
// A ProxyGrantsResponse without its header.
std::string ListProxyGrants(const AccessTables& tables);
Error NoSuchTenant(std::string_view name);
}  // namespace holdfast
