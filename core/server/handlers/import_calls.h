#pragma once
#include "core/server/handlers/calls.h"

namespace holdfast {
// Proposes a step of an import, or for a request without one, says where the import stands.
void ServeImport(HandlerContext& context, Request request);
}  // namespace holdfast
