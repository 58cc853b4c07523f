#include "cli/common/dial_config.h"
#include "cli/server/config.h"

namespace holdfast::cli {
namespace {
// etcd names the flags of both ports alike, but for these two prefixes.
struct PortFlags {
  std::string prefix;
  std::string side;
};

std::optional<TlsPlan> PlanPort(const conf::Values& values, const PortFlags& port,
                                const std::string& data_dir) {
  TlsPlan plan{FromOneFlag(values.Text("tls")), {}, {}};
  tls::Options& options = plan.options;
  Override(options.cert_file, values, port.prefix + "cert-file");
  Override(options.key_file, values, port.prefix + "key-file");
  Override(options.trusted_ca_file, values, port.prefix + "trusted-ca-file");
  Override(options.crl_file, values, port.side + "-crl-file");
  if (!values.Text(port.side + "-crl-file").empty()) options.crl_may_be_absent = false;
  options.allowed_names = values.List(port.side + "-cert-allowed-cn");
  options.allowed_hosts = values.List(port.side + "-cert-allowed-hostname");
  // As in etcd, a trusted CA alone makes a certificate necessary.
  options.client_cert_auth =
      values.Switch(port.prefix + "client-cert-auth") || !options.trusted_ca_file.empty();
  options.min_version = static_cast<tls::Version>(values.ChoiceIndex("tls-min-version"));
  options.max_version = static_cast<tls::Version>(values.ChoiceIndex("tls-max-version"));
  options.cipher_suites = values.List("cipher-suites");

  if (options.cert_file.empty() && options.key_file.empty() &&
      values.Switch(port.prefix + "auto-tls")) {
    options.cert_file = data_dir + "/fixtures/" + port.side + "/cert.pem";
    options.key_file = data_dir + "/fixtures/" + port.side + "/key.pem";
    plan.self_signed_hosts = {"localhost"};
    plan.self_signed_lifetime = values.Number("self-signed-cert-validity") * 365 * 24h;
  }
  const bool asked = !options.cert_file.empty() || !options.key_file.empty() ||
                     options.client_cert_auth || !options.crl_file.empty() ||
                     !options.allowed_names.empty() || !options.allowed_hosts.empty();
  return asked ? std::optional(plan) : std::nullopt;
}
}  // namespace

std::optional<TlsPlan> PlanClientPortTls(const conf::Values& values, const std::string& data_dir) {
  auto plan = PlanPort(values, {"", "client"}, data_dir);
  if (!plan) return plan;
  tls::Options& options = plan->options;
  options.ignore_names = !values.Switch("client-cert-auth") &&
                         (values.Given("client-cert-auth") || values.Text("tls").empty());
  if (values.Switch("client-cert-optional") && !options.trusted_ca_file.empty()) {
    options.client_cert_auth = false;
  }
  return plan;
}

std::optional<TlsPlan> PlanPeerTls(const conf::Values& values, const std::string& data_dir) {
  auto plan = PlanPort(values, {"peer-", "peer"}, data_dir);
  if (!plan) return plan;
  tls::Options& options = plan->options;
  options.client_cert_file = values.Text("peer-client-cert-file");
  options.client_key_file = values.Text("peer-client-key-file");
  options.skip_verify = !plan->self_signed_hosts.empty() && options.trusted_ca_file.empty();
  return plan;
}

}  // namespace holdfast::cli
