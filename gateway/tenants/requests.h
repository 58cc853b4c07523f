#pragma once
#include <boost/json/value.hpp>

#include "core/api/methods.h"
#include "core/api/tenant.pb.h"
#include "core/base/result.h"

// What /v1 and the command line share in asking about tenants and tokens.
namespace holdfast::gateway {
// The definitions in a document, which is {"tenants": [...]} or one definition alone.
Result<boost::json::array> DefinitionsIn(const boost::json::object& document);
// Ignores what a description of a tenant has besides its definition. A size may have a unit, a
// switch may be text, and a list of one may be just its item. An error names the tenant.
Result<holdfastpb::TenantDefinition> ReadDefinition(const boost::json::value& value);
// Whether the object has a field that a definition has, and that TenantAdd does not take.
bool IsWholeDefinition(const boost::json::object& object);

// TokenCreate where that will do, as members of every release have it.
Method MethodFor(const holdfastpb::TokenCreateRequest& request);
// A member of an older release ignores `grant_write`, and answers as if all were well.
Status CheckWritePrefixesTaken(const holdfastpb::TenantSettings& settings,
                               const holdfastpb::Tenant& answer);
}  // namespace holdfast::gateway
