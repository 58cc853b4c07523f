#include "cli/server/login_config.h"

#include <map>

#include "cli/common/command.h"
#include "conf/units.h"
#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::cli {
Status ReadLoginConfig(const conf::Values& values, ServerOptions& server,
                       std::vector<std::string>& warnings) {
  const std::string text = values.Text("auth-token");
  const std::string type = text.substr(0, text.find(','));
  if (type != "simple" && type != "jwt") {
    return UsageError("--auth-token: the type is simple or jwt, not " + Quoted(type) +
                      (type.empty() ? "; to allow no logins, give users no passwords" : ""));
  }
  std::map<std::string_view, std::string_view> options;
  for (const std::string_view option : SplitList(std::string_view(text).substr(type.size()), ',')) {
    const std::size_t equals = option.find('=');
    if (equals == std::string_view::npos) {
      return UsageError("--auth-token: " + Quoted(option) + " is not of the form OPTION=VALUE");
    }
    if (!options.emplace(option.substr(0, equals), option.substr(equals + 1)).second) {
      return UsageError("--auth-token has " + Quoted(option.substr(0, equals)) + " twice");
    }
  }

  server.extend_logins = type == "simple";
  if (server.extend_logins) {
    if (const auto ttl = values.Number("auth-token-ttl") * 1s; ttl > 0s) server.token_ttl = ttl;
    if (!options.empty()) {
      warnings.emplace_back("--auth-token: simple takes no options; see --auth-token-ttl");
    }
    return {};
  }
  if (const auto given = options.extract("ttl"); given && !given.mapped().empty()) {
    const std::optional<Duration> ttl = conf::ParseDuration(given.mapped());
    if (!ttl || *ttl == 0s) {
      return UsageError("--auth-token: ttl=" + Quoted(given.mapped()) +
                        " is not a duration above zero, such as 10m");
    }
    server.token_ttl = *ttl;
  }
  if (values.Given("auth-token-ttl")) {
    warnings.emplace_back("--auth-token-ttl is for simple tokens; give jwt a ttl= in --auth-token");
  }
  if (!options.empty()) {
    warnings.emplace_back(
        "--auth-token: only ttl= is read. The cluster signs tokens with its own key, and takes no "
        "others");
  }
  return {};
}
}  // namespace holdfast::cli
