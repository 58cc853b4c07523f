#pragma once
#include <cstdint>
#include <string>

#include "core/api/node.pb.h"

// What members, proxies and the doctor say is wrong.
namespace holdfast {
enum class Severity : std::uint8_t {
  kCritical,  // Calls fail now.
  kWarning,   // It needs somebody, though not at night.
  kNote,      // Worth knowing, and perhaps meant.
};

holdfastpb::Finding MakeFinding(Severity severity, std::string code, std::string problem,
                                std::string remedy);
// One that this version does not know counts as a warning.
Severity SeverityOf(const holdfastpb::Finding& finding);
// The gravest first, and otherwise as they were.
void SortFindings(holdfastpb::DescribeResponse& view);
}  // namespace holdfast
