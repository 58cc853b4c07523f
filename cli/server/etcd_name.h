#pragma once
#include <string>
#include <vector>

#include "conf/values.h"
#include "core/base/logger.h"

// What changes when the program is run under the name `etcd`, for units, images and test harnesses
// that were written for etcd.
namespace holdfast::cli {
bool RunsAsEtcd();

bool AsksForVersion(const std::vector<std::string>& arguments);
// Scripts take the third word of the first line.
std::string VersionAsEtcd();

// Turns etcd's command line into ours: `etcd` is `serve`, and `etcd grpc-proxy start` is `proxy`.
Status TranslateEtcdCommand(conf::Sources& sources);

// The lines for which harnesses wait in etcd's log.
void LogReadyAsEtcd(Logger& log, const std::vector<Url>& urls);
}  // namespace holdfast::cli
