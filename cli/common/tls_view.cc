#include "cli/common/tls_view.h"

namespace holdfast::cli {
void AddToTlsView(tls::Use use, const tls::Context& context, holdfastpb::TlsView& view) {
  const tls::Report report = context.report();
  if (report.expires_at != 0 && (view.expires_at() == 0 || report.expires_at < view.expires_at())) {
    view.set_expires_at(report.expires_at);
    view.set_expiring(report.expiring);
  }
  if (view.unfit().empty()) view.set_unfit(report.unfit);
  if (view.not_reloaded().empty()) view.set_not_reloaded(report.not_reloaded);
  // A proxy that verifies no callers needs the clients' list all the same, to refuse members by it.
  if (report.authorities.empty() ||
      (use == tls::Use::kClient && (view.has_clients() || !report.takes_revocations)))
    return;
  holdfastpb::TrustView& trust =
      use == tls::Use::kPeer ? *view.mutable_peers() : *view.mutable_clients();
  trust.set_authorities(report.authorities);
  trust.set_revocations(report.revocations);
  trust.set_revoked(report.revoked);
}
}  // namespace holdfast::cli
