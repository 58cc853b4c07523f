#pragma once
#include "cli/client/invocation.h"
#include "core/api/node.pb.h"

namespace holdfast::cli {
// Asks a member or a proxy for its view of the cluster. etcd fills in only a few fields.
Result<holdfastpb::DescribeResponse> Describe(Session& session);
// `holdfast status`.
Outcome ShowStatus(Session& session);
}  // namespace holdfast::cli
