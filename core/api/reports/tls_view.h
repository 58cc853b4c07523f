#pragma once
#include <string>
#include <vector>

#include "core/api/node.pb.h"
#include "core/api/reports/samples.h"

// What members, proxies and the doctor say of certificates.
namespace holdfast {
// `who` names the view's owner, as in `proxy "web1"`.
std::vector<holdfastpb::Finding> FindTlsProblems(const std::string& who,
                                                 const holdfastpb::TlsView& tls);
// `tls` is null for a node that has no TLS.
void MeasureTls(const holdfastpb::TlsView* tls, Samples& samples);
}  // namespace holdfast
