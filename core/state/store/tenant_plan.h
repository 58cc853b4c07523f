#pragma once
#include <string>
#include <vector>

#include "core/state/auth/tenant_definition.h"
#include "core/state/store/store.h"

namespace holdfast {
// What it takes to make a document of tenants true. Carrying it out cannot fail.
struct TenantPlan {
  ByName<TenantRows> saved;  // Only those that change.
  std::vector<std::string> removed;
  holdfastpb::TenantApplyResponse report;
};

// It judges the tenants as they would be afterwards, so two of them can swap prefixes. An error
// names the tenant.
Result<TenantPlan> PlanTenants(const Store& store, const holdfastpb::TenantApplyRequest& request);

// Fails if a tenant owns any key with this prefix, unless `gives_way` holds for that tenant's name.
Status CheckUnowned(const Access& access, std::string_view prefix,
                    absl::FunctionRef<bool(const std::string&)> gives_way);
}  // namespace holdfast
