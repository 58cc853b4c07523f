#include "core/api/reports/tls_view.h"

#include <limits>

#include "core/api/reports/findings.h"

namespace holdfast {
std::vector<holdfastpb::Finding> FindTlsProblems(const std::string& who,
                                                 const holdfastpb::TlsView& tls) {
  std::vector<holdfastpb::Finding> findings;
  const auto add = [&](const char* code, const char* lead, const std::string& cause,
                       const char* remedy) {
    if (!cause.empty())
      findings.push_back(MakeFinding(Severity::kWarning, code, who + lead + cause, remedy));
  };
  add("certificate-unfit", " shows a certificate that others refuse: ", tls.unfit(),
      "Issue it again with the role that it needs, and replace the file.");
  add("certificate-expiring", ": ", tls.expiring(),
      "Renew it and replace the file, which is then reloaded, or remove what keeps it from "
      "renewing "
      "itself. Remove a CA that is no longer used.");
  add("certificate-not-reloaded", " keeps its old TLS files: ", tls.not_reloaded(),
      "Correct the file. A restart would take it as it is, so restart only if that is meant.");
  return findings;
}

void MeasureTls(const holdfastpb::TlsView* tls, Samples& samples) {
  const holdfastpb::TlsView& view = tls != nullptr ? *tls : holdfastpb::TlsView::default_instance();
  samples.Gauge("holdfast_certificate_expiry_timestamp_seconds",
                "When the first of its certificates and trusted CAs ends; +Inf if it has none.",
                view.expires_at() != 0 ? static_cast<double>(view.expires_at())
                                       : std::numeric_limits<double>::infinity());
  samples.Gauge("holdfast_certificate_expiring",
                "Whether a certificate or a CA ends within 30 days, or is overdue to renew itself.",
                !view.expiring().empty());
  samples.Gauge("holdfast_certificate_unfit", "Whether others will refuse its certificate.",
                !view.unfit().empty());
  samples.Gauge("holdfast_certificate_reload_failing",
                "Whether a TLS file has changed, and could not be put in force.",
                !view.not_reloaded().empty());
  for (const auto& [port, trust] :
       {std::pair("client", &view.clients()), {"peer", &view.peers()}}) {
    samples.Gauge("holdfast_revoked_certificates", "Serial numbers in its revocation list.",
                  trust->revoked(), {{"port", port}});
  }
}
}  // namespace holdfast
