#pragma once
#include <array>
#include <cstddef>
#include <string_view>

#include "core/base/result.h"

namespace holdfast {
// By Code, as gRPC's Go library spells them. etcd's cancel reasons and metrics hold these names.
inline constexpr std::array<std::string_view, 17> kCodeNames{
    "OK",       "Canceled",       "Unknown",          "InvalidArgument",   "DeadlineExceeded",
    "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
    "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
    "DataLoss", "Unauthenticated"};

// A code may have come over the network, so any other number is "Unknown".
constexpr std::string_view CodeName(Code code) {
  const auto index = static_cast<std::size_t>(code);
  return kCodeNames[index < kCodeNames.size() ? index : static_cast<std::size_t>(Code::kUnknown)];
}
}  // namespace holdfast
