#pragma once
#include <optional>
#include <string>

#include "cli/common/command.h"
#include "cli/common/dial_config.h"
#include "cli/common/output.h"
#include "core/api/parse.h"
#include "core/client/client.h"
#include "gateway/v1/bodies/json.h"

namespace holdfast::cli {
namespace pb = etcdserverpb;
namespace hf = holdfastpb;
using gateway::MessageJson;

// The flags that say how a client command reaches a cluster and prints its answer.
conf::Group ClientGroup();
// Everything but the token, user and password. `log` must outlive the options.
Result<client::ClientOptions> ReadClientOptions(const conf::Values& values, DialConfig config,
                                                Logger& log);

// One run of a client command: its settings, its client and its output.
class Session {
 public:
  // The client connects only for the first call.
  Session(const conf::Values& settings, Loop& event_loop, client::ClientOptions client_options)
      : values(settings), loop(event_loop), options(std::move(client_options)) {}
  // Opens the files that the settings name, and runs `body`.
  static Outcome Run(const conf::Values& values, Outcome (*body)(Session&));

  template <typename Response>
  Result<Response> Ask(Method method, const google::protobuf::MessageLite& request) {
    return Parsed<Response>(client.Ask(method, request.SerializeAsString()));
  }
  // For a request with no fields.
  template <typename Response>
  Result<Response> Ask(Method method) {
    return Parsed<Response>(client.Ask(method, ""));
  }
  // Makes the call, and prints "OK", or the answer if the format is JSON.
  template <typename Response>
  Outcome AskAndConfirm(Method method, const google::protobuf::MessageLite& request) {
    const auto answer = Ask<Response>(method, request);
    HOLDFAST_TRY(answer);
    return Say("OK", MessageJson(*answer));
  }

  // Runs the loop until a callback calls Finish, and returns the first status given to that.
  Status RunUntilFinished();
  void Finish(const Status& status);

  // Each prints `json` if the format is JSON, and otherwise its first argument.
  [[nodiscard]] Outcome Show(const Grid& grid, const std::string& json) const;
  [[nodiscard]] Outcome Say(const std::string& line, const std::string& json) const;

  const conf::Values& values;
  const std::vector<std::string>& words = values.words();
  const Format format = FormatOf(values);
  Loop& loop;
  const client::ClientOptions options;
  client::Client client{loop, options};

 private:
  std::optional<Status> finished_;
};

// Makes a row of the command table from a function of a Session.
template <Outcome (*kCommand)(Session&)>
Outcome InSession(const conf::Values& values) {
  return Session::Run(values, kCommand);
}

// Whether trying again, at this endpoint or another, may work.
bool IsOutage(const Error& error);
constexpr Duration kRetryPause = 100ms;

// Rounds up to whole seconds, which the API counts in.
std::int64_t Seconds(Duration time);
}  // namespace holdfast::cli
