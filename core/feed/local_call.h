#pragma once
#include "core/api/local_call.h"

namespace holdfast::feed {
using holdfast::InfoFor;
using holdfast::LocalCall;
using Query = UnaryCall;
}  // namespace holdfast::feed
