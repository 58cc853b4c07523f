#pragma once
#include <optional>
#include <string>

#include "cli/server/config.h"

// What --enrol changes in the settings of a member or a proxy.
namespace holdfast::cli {
// DIR/NAME of its certificate: --tls, or with --enrol a place in the data directory, or nothing.
std::string TlsStem(const conf::Values& values, const std::string& data_dir,
                    const std::string& name);

// These come last, and set ServerConfig::enrolment.
Status ReadEnrolment(const conf::Values& values, const std::string& stem, MemberConfig& config);
Status ReadEnrolment(const conf::Values& values, const std::string& stem, ProxyConfig& config);
}  // namespace holdfast::cli
