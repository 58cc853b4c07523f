#pragma once
#include "cli/client/invocation.h"

namespace holdfast::cli {
// `holdfast doctor`. It asks each endpoint by itself, and adds to what the cluster says is wrong
// the things that no cluster can say: that it does not answer, or that the endpoints disagree.
Outcome Doctor(Session& session);
}  // namespace holdfast::cli
