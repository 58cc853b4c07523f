#include "tls/fitness.h"

#include <fmt/core.h>

#include <algorithm>

#include "tls/names.h"

namespace holdfast::tls {
namespace {
// The ends at which a certificate is shown.
std::vector<End> EndsOf(const Material& material) {
  std::vector<End> ends;
  if (material.trust->use() != Use::kClient) ends.push_back(End::kServer);
  if (material.trust->use() != Use::kServer && material.identity_at(End::kClient).key)
    ends.push_back(End::kClient);
  return ends;
}

std::string FindLostHost(const X509* current, const X509* next, const Options& options) {
  const auto in = [](const X509* certificate) {
    return [certificate](const std::string& host) { return Covers(certificate, host); };
  };
  std::vector<std::string> needed;
  std::ranges::copy_if(options.own_hosts, std::back_inserter(needed), in(current));
  if (needed.empty()) {
    // The settings do not say how we are dialled, but it must be by one of the present names.
    needed = HostsOf(current);
    if (std::ranges::any_of(needed, in(next)) || std::ranges::any_of(HostsOf(next), in(current)))
      return {};
  }
  const auto lost = std::ranges::find_if_not(needed, in(next));
  if (lost == needed.end()) return {};
  return fmt::format("wrong name: the certificate of {} is not valid for {}", Describe(next),
                     Quoted(*lost));
}
}  // namespace

std::string FindUnfitness(const Material& material) {
  if (material.trust->options().self_signed) return {};
  for (const End end : EndsOf(material)) {
    const Chain& chain = material.identity_at(end).chain;
    if (const Verdict refusal = CheckCertificate(chain[0].get(), {end, std::time(nullptr)}))
      return refusal->cause;
    // It may well be from a CA that only the other side trusts.
    const Verdict refusal = material.trust->JudgeOwn(chain, end);
    if (refusal &&
        (refusal->code == X509_V_ERR_INVALID_PURPOSE || refusal->code == X509_V_ERR_CERT_REVOKED))
      return refusal->cause;
  }
  return {};
}

std::string FindLoss(const Material& current, const Material& next) {
  for (const End end : EndsOf(current)) {
    const Chain& before = current.identity_at(end).chain;
    const Chain& after = next.identity_at(end).chain;
    const ChainRules rules{end, std::time(nullptr)};
    if (CheckCertificate(before[0].get(), rules)) continue;
    if (const Verdict refusal = CheckCertificate(after[0].get(), rules)) return refusal->cause;
    if (const Verdict refusal = next.trust->JudgeOwn(after, end);
        refusal && !current.trust->JudgeOwn(before, end))
      return refusal->cause;
    if (end == End::kClient) continue;
    std::string lost = FindLostHost(before[0].get(), after[0].get(), next.trust->options());
    if (!lost.empty()) return lost;
  }
  return {};
}
}  // namespace holdfast::tls
