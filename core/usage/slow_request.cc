#include "core/usage/slow_request.h"

#include <fmt/core.h>

#include "core/api/code_names.h"
#include "core/auth/identity.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::array<std::string_view, kCallStages> kStageNames{
    "queued",  "waiting for a read index",     "waiting for the commit", "waiting for the upstream",
    "reading", "giving way to other requests", "waiting for the client"};
}  // namespace

std::string DescribeCaller(const UsageKey& caller) {
  std::string text = caller.user.empty() ? "a caller" : "user " + Quoted(caller.user);
  if (!caller.name.empty()) text += " at " + Quoted(caller.name);
  if (!caller.proxy.empty()) text += " through the proxy at " + Quoted(caller.proxy);
  return text;
}

std::string DescribeSlowRequest(const Call& call, const Status* status, const UsageKey& caller,
                                const std::optional<RequestKeys>& keys, std::string_view jail) {
  std::string line = fmt::format("slow request: {}", ActionName(call.info().method));
  if (keys) {
    Identity who;
    who.prefix = jail;
    who.jailed = !jail.empty();
    const KeyRange named =
        keys->prefix ? KeyRange::WithPrefix(keys->key) : KeyRange::FromWire(keys->key, keys->end);
    line += " of " + DescribeKeys(who.Locate(named));
  }
  const CallUsage& usage = call.usage();
  Duration time{};
  std::string stages;
  for (std::size_t stage = 0; stage < kCallStages; ++stage) {
    time += usage.spent[stage];
    if (usage.spent[stage] < 1ms) continue;
    stages += fmt::format("{}{} ms {}", stages.empty() ? ": " : ", ", usage.spent[stage] / 1ms,
                          kStageNames[stage]);
  }
  // An error's own words may quote the request.
  const Code code = status == nullptr ? Code::kCancelled
                    : status->ok()    ? Code::kOk
                                      : status->error().code;
  return fmt::format("{} by {} took {} ms{}; {} bytes in, {} bytes out, {}", line,
                     DescribeCaller(caller), time / 1ms, stages, call.request().size(),
                     usage.sent_bytes, CodeName(code));
}
}  // namespace holdfast
