#include "core/client/credentials.h"

#include <utility>

namespace holdfast::client {
namespace {
namespace preview = grpc::experimental;

// Takes the place of all of gRPC's checks, so that one set of rules holds on every link.
class Verifier final : public preview::ExternalCertificateVerifier {
 public:
  Verifier(std::shared_ptr<const tls::Context> context, std::string host,
           std::shared_ptr<ShownChain> shown)
      : context_(std::move(context)), host_(std::move(host)), shown_(std::move(shown)) {}

  bool Verify(preview::TlsCustomVerificationCheckRequest* request,
              std::function<void(grpc::Status)> /*later*/, grpc::Status* verdict) override {
    const grpc::string_ref chain = request->peer_cert_full_chain();
    const std::string pem(chain.begin(), chain.end());
    shown_->Set(pem);
    const Status trusted = context_->JudgeServer(pem, host_);
    *verdict = trusted.ok() ? grpc::Status::OK
                            : grpc::Status(grpc::UNAUTHENTICATED, trusted.error().ToString());
    return true;
  }
  void Cancel(preview::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  std::shared_ptr<const tls::Context> context_;
  std::string host_;
  std::shared_ptr<ShownChain> shown_;
};
}  // namespace

std::shared_ptr<grpc::ChannelCredentials> TlsCredentials(
    std::shared_ptr<const tls::Context> context, const std::string& host,
    std::shared_ptr<ShownChain> shown) {
  const tls::ClientPem pem = context->client_pem();
  preview::TlsChannelCredentialsOptions options;
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(
      pem.skip_verify ? std::make_shared<preview::NoOpCertificateVerifier>()
                      : Verifier::Create<Verifier>(std::move(context), host, std::move(shown)));
  std::vector<preview::IdentityKeyCertPair> identities;
  if (!pem.key.empty()) identities.push_back({pem.key, pem.certificate});
  // gRPC decides nothing by its roots. But with none it loads the system's, and with the real ones
  // it adds them to the chain that we show.
  const std::string& roots = identities.empty() ? pem.trusted : pem.certificate;
  if (!roots.empty()) {
    options.set_certificate_provider(
        std::make_shared<preview::StaticDataCertificateProvider>(roots, identities));
    options.watch_root_certs();
  }
  if (!identities.empty()) options.watch_identity_key_cert_pairs();
  return preview::TlsCredentials(options);
}
}  // namespace holdfast::client
