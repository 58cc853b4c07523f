#pragma once
#include "core/server/handlers/calls.h"

namespace holdfast {
// Every call of holdfastpb.Hosts but Enrol.
void ServeHostCall(HandlerContext& context, Request request);
}  // namespace holdfast
