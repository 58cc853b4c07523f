#include "cli/common/dial_config.h"

#include <algorithm>
#include <filesystem>

namespace holdfast::cli {
// What --tls DIR/NAME stands for. Completion leaves the name of either file, so that will do too.
tls::Options FromOneFlag(const conf::Values& values) {
  std::filesystem::path stem = values.Text("tls");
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

void Override(std::string& field, const conf::Values& values, const std::string& flag) {
  if (std::string given = values.Text(flag); !given.empty()) field = std::move(given);
}

DialPlan PlanDialling(const conf::Values& values) {
  tls::Options options = FromOneFlag(values);
  Override(options.trusted_ca_file, values, "cacert");
  Override(options.cert_file, values, "cert");
  Override(options.key_file, values, "key");
  options.skip_verify = values.Switch("insecure-skip-tls-verify");
  const bool asked = !options.trusted_ca_file.empty() || !options.cert_file.empty() ||
                     !options.key_file.empty() || options.skip_verify;
  DialPlan plan{values.Urls("endpoints", asked), {}};
  if (asked || std::any_of(plan.endpoints.begin(), plan.endpoints.end(),
                           [](const Url& url) { return url.tls; })) {
    plan.tls = std::move(options);
  }
  return plan;
}
}  // namespace holdfast::cli
