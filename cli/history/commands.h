#pragma once
#include <thread>

#include "cli/client/invocation.h"
#include "core/api/errors.h"

namespace holdfast::cli {
// export_and_load.cc
Outcome ExportPrefix(Session& session);
Outcome LoadPrefix(Session& session);

// Gives a revert or a load the time that its largest takes, unless --command-timeout is set.
void AllowForRewrite(Session& session);

// For one of a command's many calls, which may use up a tenant's rate.
template <typename Response>
Result<Response> AskPatiently(Session& session, Method method,
                              const google::protobuf::MessageLite& request) {
  for (const Instant limit = Now() + session.options.timeout;;) {
    Result<Response> answer = session.Ask<Response>(method, request);
    if (answer.ok() || answer.error() != errors::kTooManyRequests || Now() >= limit) return answer;
    std::this_thread::sleep_for(kRetryPause);
  }
}
}  // namespace holdfast::cli
