#pragma once
#include <string>

#include "core/api/service.h"
#include "gateway/http/request_head.h"

namespace holdfast::gateway {
// From the metadata holdfast-max-stale and holdfast-min-revision.
Status ReadFreshness(const RequestHead& request, Freshness& freshness);
// Clears `serializable` in an encoded Range, or in the ranges of a Txn. Whatever then takes no
// notice of the call's Freshness, as etcd does not, still honours it.
void MakeLinearizable(Method method, std::string& request);
}  // namespace holdfast::gateway
