#pragma once
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "conf/values.h"
#include "tls/context.h"

namespace holdfast::cli {
constexpr conf::Setting kCaCert{"cacert", conf::Kind::kText, "", "Trust servers from these CAs.",
                                "FILE"};
constexpr conf::Setting kCert{"cert", conf::Kind::kText, "", "The certificate to show them.",
                              "FILE"};
constexpr conf::Setting kKey{"key", conf::Kind::kText, "", "Its key.", "FILE"};
constexpr conf::Setting kSkipVerify{"insecure-skip-tls-verify", conf::Kind::kSwitch, "false",
                                    "Use TLS, but believe any server."};

// The files that --tls DIR/NAME stands for. Empty if `stem` is.
tls::Options TlsFilesAt(std::filesystem::path stem);
// Sets `field` to the flag's value, unless that is empty.
void OverrideIfGiven(std::string& field, const conf::Values& values, const std::string& flag);

// How a proxy or a client command dials. `tls` is empty if no endpoint uses it.
struct DialConfig {
  std::vector<Url> endpoints;
  std::optional<tls::Options> tls;
};
// `prefix` goes before the names of the TLS flags. `stem`, if there is one, stands in for --tls.
DialConfig ReadDialConfig(const conf::Values& values, std::string_view endpoints_flag = "endpoints",
                          const std::string& prefix = "", const std::string& stem = "");
}  // namespace holdfast::cli
