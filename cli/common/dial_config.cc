#include "cli/common/dial_config.h"

#include <algorithm>

namespace holdfast::cli {
// Shell completion leaves the name of either file, so that is accepted too.
tls::Options TlsFilesAt(std::filesystem::path stem) {
  tls::Options options;
  if (stem.empty()) return options;
  if (stem.extension() == ".crt" || stem.extension() == ".key") stem.replace_extension();
  options.cert_file = stem.string() + ".crt";
  options.key_file = stem.string() + ".key";
  options.trusted_ca_file = stem.parent_path() / "ca.crt";
  options.crl_file = stem.parent_path() / "ca.crl";
  options.crl_may_be_absent = true;
  return options;
}

void OverrideIfGiven(std::string& field, const conf::Values& values, const std::string& flag) {
  if (std::string given = values.Text(flag); !given.empty()) field = std::move(given);
}

DialConfig ReadDialConfig(const conf::Values& values, std::string_view endpoints_flag,
                          const std::string& prefix, const std::string& stem) {
  tls::Options options = TlsFilesAt(stem.empty() ? values.Text(prefix + "tls") : stem);
  OverrideIfGiven(options.trusted_ca_file, values, prefix + "cacert");
  OverrideIfGiven(options.cert_file, values, prefix + "cert");
  OverrideIfGiven(options.key_file, values, prefix + "key");
  options.skip_verify = values.Switch(prefix + "insecure-skip-tls-verify");
  const bool asked = !options.trusted_ca_file.empty() || !options.cert_file.empty() ||
                     !options.key_file.empty() || options.skip_verify;
  DialConfig config{values.Urls(endpoints_flag, asked), {}};
  if (asked || std::ranges::any_of(config.endpoints, &Url::tls)) {
    config.tls = std::move(options);
  }
  return config;
}
}  // namespace holdfast::cli
