#pragma once
#include "cli/client/invocation.h"
#include "core/api/node.pb.h"

namespace holdfast::cli {
// From a member or a proxy; or from etcd, as much of it as etcd can say.
Result<holdfastpb::DescribeResponse> Describe(Session& session);
// `holdfast status`.
Outcome ShowStatus(Session& session);
}  // namespace holdfast::cli
