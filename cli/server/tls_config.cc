#include "cli/server/tls_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/common/command.h"
#include "cli/common/dial_config.h"

namespace holdfast::cli {
namespace {
// etcd names the flags of both ports alike, but for these two prefixes.
struct PortFlags {
  std::string prefix;
  std::string side;
};

std::optional<TlsConfig> ReadPortTls(const conf::Values& values, const PortFlags& port,
                                     const std::string& data_dir, const std::string& stem) {
  TlsConfig config{TlsFilesAt(stem), {}, {}};
  tls::Options& options = config.options;
  OverrideIfGiven(options.cert_file, values, port.prefix + "cert-file");
  OverrideIfGiven(options.key_file, values, port.prefix + "key-file");
  OverrideIfGiven(options.trusted_ca_file, values, port.prefix + "trusted-ca-file");
  OverrideIfGiven(options.crl_file, values, port.side + "-crl-file");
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
    options.self_signed = true;
    config.self_signed_hosts = {"localhost"};
    config.self_signed_lifetime = values.Number("self-signed-cert-validity") * 365 * 24h;
  }
  const bool asked = !options.cert_file.empty() || !options.key_file.empty() ||
                     options.client_cert_auth || !options.crl_file.empty() ||
                     !options.allowed_names.empty() || !options.allowed_hosts.empty();
  return asked ? std::optional(config) : std::nullopt;
}
}  // namespace

std::optional<TlsConfig> ReadClientPortTls(const conf::Values& values, const std::string& data_dir,
                                           const std::string& stem) {
  auto config = ReadPortTls(values, {"", "client"}, data_dir, stem);
  if (!config) return config;
  tls::Options& options = config->options;
  options.ignore_names =
      !values.Switch("client-cert-auth") && (values.Given("client-cert-auth") || stem.empty());
  if (values.Switch("client-cert-optional") && !options.trusted_ca_file.empty()) {
    options.client_cert_auth = false;
  }
  return config;
}

std::optional<TlsConfig> ReadPeerPortTls(const conf::Values& values, const std::string& data_dir,
                                         const std::string& stem) {
  auto config = ReadPortTls(values, {"peer-", "peer"}, data_dir, stem);
  if (!config) return config;
  tls::Options& options = config->options;
  options.client_cert_file = values.Text("peer-client-cert-file");
  options.client_key_file = values.Text("peer-client-key-file");
  options.skip_verify = options.self_signed && options.trusted_ca_file.empty();
  return config;
}

// TLS settings that no port uses would leave an operator believing in protection that is not there.
Status MatchTlsToUrls(std::optional<TlsConfig>& config, const std::vector<Url>& listened,
                      const std::vector<Url>& advertised, std::string_view flag,
                      std::string_view prefix) {
  if (std::ranges::none_of(listened, &Url::tls)) {
    if (!config) return {};
    return UsageError(fmt::format(
        "there are TLS settings for --{}, but none of its URLs is https:// or unixs://", flag));
  }
  if (!config || config->options.cert_file.empty()) {
    return UsageError(
        fmt::format("TLS on --{0} needs --tls, --{1}cert-file with --{1}key-file, or "
                    "--{1}auto-tls",
                    flag, prefix));
  }
  for (const auto* urls : {&listened, &advertised}) {
    for (const Url& url : *urls) {
      if (url.unix_socket) continue;
      if (url.tls) config->options.own_hosts.push_back(url.host);
      if (config->options.self_signed) config->self_signed_hosts.push_back(url.host);
    }
  }
  return {};
}

bool DemandsCertificates(const std::optional<TlsConfig>& tls, const std::vector<Url>& urls) {
  return tls && tls->options.client_cert_auth && std::ranges::all_of(urls, &Url::tls);
}
}  // namespace holdfast::cli
