#include "core/api/reports/findings.h"

#include <algorithm>

namespace holdfast {
holdfastpb::Finding MakeFinding(Severity severity, std::string code, std::string problem,
                                std::string remedy) {
  holdfastpb::Finding finding;
  finding.set_severity(severity == Severity::kCritical  ? "critical"
                       : severity == Severity::kWarning ? "warning"
                                                        : "note");
  finding.set_code(std::move(code));
  finding.set_problem(std::move(problem));
  finding.set_remedy(std::move(remedy));
  return finding;
}

Severity SeverityOf(const holdfastpb::Finding& finding) {
  if (finding.severity() == "critical") return Severity::kCritical;
  return finding.severity() == "note" ? Severity::kNote : Severity::kWarning;
}

void SortFindings(holdfastpb::DescribeResponse& view) {
  auto& findings = *view.mutable_findings();
  std::stable_sort(
      findings.pointer_begin(), findings.pointer_end(),
      [](const auto* one, const auto* other) { return SeverityOf(*one) < SeverityOf(*other); });
}
}  // namespace holdfast
