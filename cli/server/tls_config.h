#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "conf/values.h"
#include "tls/context.h"

// The TLS of a listening port, from etcd's flags for it.
namespace holdfast::cli {
struct TlsConfig {
  tls::Options options;
  // With auto-TLS, the files are first to be made for these hosts.
  std::vector<std::string> self_signed_hosts;
  Duration self_signed_lifetime{};
};

// Each is empty if the settings ask for no TLS on that port. `stem` is from TlsStem.
std::optional<TlsConfig> ReadClientPortTls(const conf::Values& values, const std::string& data_dir,
                                           const std::string& stem);
std::optional<TlsConfig> ReadPeerPortTls(const conf::Values& values, const std::string& data_dir,
                                         const std::string& stem);

// Fails unless the port has TLS settings exactly when one of its URLs uses TLS. Notes the hosts of
// the URLs as those that its certificate is for. `flag` and `prefix` are for the error's text.
Status MatchTlsToUrls(std::optional<TlsConfig>& config, const std::vector<Url>& listened,
                      const std::vector<Url>& advertised, std::string_view flag,
                      std::string_view prefix);
// Whether every caller at these URLs must show a trusted certificate.
bool DemandsCertificates(const std::optional<TlsConfig>& tls, const std::vector<Url>& urls);
}  // namespace holdfast::cli
