#include "cli/client/invocation.h"

#include <unistd.h>

#include "cli/common/console.h"
#include "cli/common/dial_config.h"

namespace holdfast::cli {
namespace {
// Of a token and a user, the stronger source wins: `--user` beats a token in the environment.
Status ReadIdentity(const conf::Values& values, client::ClientOptions& options) {
  if (!values.Outranks("user", "token") || !values.Outranks("user", "token-file")) {
    auto token = ReadToken(values);
    HOLDFAST_TRY(token);
    options.token = std::move(*token);
    return {};
  }
  options.user = values.Text("user");
  const std::size_t colon = options.user.find(':');
  if (values.Given("password") &&
      (colon == std::string::npos || values.Outranks("password", "user"))) {
    options.password = values.Text("password");
  } else if (colon != std::string::npos) {
    options.password = options.user.substr(colon + 1);
    options.user.resize(colon);
  } else {
    return UsageError("--user needs a password: NAME:PASSWORD, --password or HOLDFAST_PASSWORD");
  }
  return {};
}
}  // namespace

Outcome Session::Run(const conf::Values& values, Outcome (*command)(Session&)) {
  // Warnings are for a person. A script would get the same one on every call.
  ConsoleLogger logger(isatty(STDERR_FILENO) == 1);
  DialPlan plan = PlanDialling(values);
  client::ClientOptions options;
  options.endpoints = std::move(plan.endpoints);
  options.dial_timeout = values.Time("dial-timeout");
  options.timeout = values.Time("command-timeout");
  if (options.dial_timeout == Duration{} || options.timeout == Duration{}) {
    return UsageError("a timeout must be longer than 0");
  }
  HOLDFAST_TRY(ReadIdentity(values, options));
  if (plan.tls) {
    const auto context = tls::Context::Load(tls::Use::kClient, *plan.tls, logger);
    HOLDFAST_TRY(context);
    options.tls = *context;
  }
  Loop loop;
  client::Client client(loop, options);
  Session session{values, values.words(), FormatOf(values), loop, options, client};
  return command(session);
}

Outcome Session::Show(const Grid& grid, const std::string& json) const {
  HOLDFAST_TRY(Print(format == Format::kJson ? json + "\n" : Render(grid, format)));
  return Exit::kOk;
}

Outcome Session::Say(const std::string& line, const std::string& json) const {
  return Show({{}, {{line}}}, json);
}

std::int64_t Seconds(Duration time) {
  return std::chrono::ceil<std::chrono::seconds>(time).count();
}
}  // namespace holdfast::cli
