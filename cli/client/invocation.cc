#include "cli/client/invocation.h"

#include <unistd.h>

#include <array>

#include "cli/common/console.h"
#include "core/api/errors.h"

namespace holdfast::cli {
namespace {
using enum conf::Kind;

// clang-format off
const auto kClientFlags = std::to_array<conf::Setting>({
  conf::Repeatable({"endpoints", kAddresses, "127.0.0.1:2379",
   "Members or proxies, tried in order."}),
  {"token", kSecret, "", "A token. The variable keeps it out of the process list.", "TOKEN"},
  {"token-file", kText, "", "A file that holds a token.", "FILE"},
  {"user", kSecret, "", "Log in with a password.", "NAME[:PASSWORD]"},
  {"password", kSecret, "", "The password for --user.", "PASSWORD"},
  {"tls", kText, "", "Use TLS with DIR/NAME.crt, DIR/NAME.key and DIR/ca.crt.", "DIR/NAME"},
  kCaCert, kCert, kKey, kSkipVerify,
  {"dial-timeout", kDuration, conf::Default(client::ClientOptions().dial_timeout),
   "How long to try each endpoint."},
  {"command-timeout", kDuration, conf::Default(client::ClientOptions().timeout),
   "How long to wait for an answer.", "", "timeout"},
  {"output", kChoice, "auto",
   "Auto is a table on a terminal, and otherwise plain: fields between tabs, with no heading.",
   "auto|table|plain|json|simple", "o w write-out"},
});
// clang-format on

// Of a token and a user, the stronger source wins: `--user` beats a token in the environment.
Status ReadIdentity(const conf::Values& values, client::ClientOptions& options) {
  if (!values.Outranks("user", "token") || !values.Outranks("user", "token-file")) {
    HOLDFAST_ASSIGN(auto token, ReadToken(values));
    options.token = std::move(token);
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

conf::Group ClientGroup() { return {"Connection and output", kClientFlags}; }

Result<client::ClientOptions> ReadClientOptions(const conf::Values& values, DialConfig config,
                                                Logger& log) {
  client::ClientOptions options;
  options.endpoints = std::move(config.endpoints);
  options.dial_timeout = values.Time("dial-timeout");
  options.timeout = values.Time("command-timeout");
  if (options.dial_timeout == Duration{} || options.timeout == Duration{}) {
    return UsageError("a timeout must be longer than 0");
  }
  if (config.tls) {
    HOLDFAST_ASSIGN(const auto context, tls::Context::Load(tls::Use::kClient, *config.tls, log));
    options.tls = context;
  }
  return options;
}

Outcome Session::Run(const conf::Values& values, Outcome (*body)(Session&)) {
  // Warnings are for a person. A script would get the same one on every call.
  ConsoleLogger logger(isatty(STDERR_FILENO) == 1);
  HOLDFAST_ASSIGN(auto options, ReadClientOptions(values, ReadDialConfig(values), logger));
  HOLDFAST_TRY(ReadIdentity(values, options));
  Loop loop;
  Session session(values, loop, options);
  return body(session);
}

Outcome Session::Show(const Grid& grid, const std::string& json) const {
  return Print(format == Format::kJson ? json + "\n" : Render(grid, format));
}

Outcome Session::Say(const std::string& line, const std::string& json) const {
  return Show({{}, {{line}}}, json);
}

Status Session::RunUntilFinished() {
  while (!finished_) loop.Run();
  return *finished_;
}

void Session::Finish(const Status& status) {
  if (!finished_) finished_ = status;
  loop.Stop();
}

bool IsOutage(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kDeadlineExceeded ||
         error == errors::kTooManyRequests;
}

std::int64_t Seconds(Duration time) {
  return std::chrono::ceil<std::chrono::seconds>(time).count();
}
}  // namespace holdfast::cli
