#pragma once
#include "core/base/text.h"

namespace holdfast::gateway {
using holdfast::AppendJsonString;
using holdfast::IsUtf8;
using holdfast::ParseInteger;
using holdfast::PercentDecoded;
using holdfast::Trimmed;
}  // namespace holdfast::gateway
