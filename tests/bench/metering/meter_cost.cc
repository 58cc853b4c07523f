// Prints the nanoseconds of CPU time that counting adds to one call:
//   meter_cost CALLERS PREFIXES CALLS_A_TURN
// It times the same calls with and without a UsageMeter, and takes the best of several rounds.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <thread>
#include <vector>

#include "core/api/local_call.h"
#include "core/api/wire.h"
#include "core/base/text.h"
#include "core/io/loop.h"
#include "core/usage/usage_meter.h"

namespace holdfast {
namespace {
constexpr std::size_t kCalls = 200'000;
// Turns are dated as if each call took this long, so that the meter flushes as often as in a
// member.
constexpr Duration kTimeOfCall = 10us;

struct NoLog final : Logger {
  void Write(LogLevel /*level*/, std::string_view /*line*/) override {}
};

struct Load {
  std::vector<std::shared_ptr<const Credentials>> callers;
  std::vector<std::string> requests;
  std::size_t calls_a_turn = 0;
  Identity who;
};

double NanosecondsEach(const Load& load, UsageMeter* meter) {
  const std::clock_t began = std::clock();
  Instant now = meter != nullptr ? std::max(Now(), meter->now()) : Now();
  std::vector<CallPtr> calls;
  for (std::size_t done = 0; done < kCalls;) {
    if (meter != nullptr) meter->BeginTurn(now);
    for (const CallPtr& call : calls) {
      if (meter != nullptr) meter->Enter(*call, CallStage::kQueued);
      call->Reply("value");
    }
    calls.clear();
    for (; calls.size() < load.calls_a_turn; ++done, now += kTimeOfCall) {
      Call& call = *calls.emplace_back(std::make_shared<UnaryCall>(
          InfoFor(Method::kRange, load.callers[done % load.callers.size()]),
          load.requests[done % load.requests.size()], [] {}));
      if (meter == nullptr) continue;
      meter->Begin(call);
      meter->Attribute(call, load.who);
      meter->Enter(call, CallStage::kReadIndex);
    }
    if (meter != nullptr) meter->EndTurn();
  }
  return 1e9 * static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC / kCalls;
}

int Run(const std::vector<std::size_t>& counts) {
  // Counts of references become atomic, as in a member, once there has been a second thread.
  std::thread([] {}).join();
  Load load;
  load.calls_a_turn = counts[2];
  load.who.user = "shop";
  load.who.prefix = "shop/";
  for (std::size_t i = 0; i < counts[0]; ++i) {
    Credentials caller;
    caller.address = fmt::format("10.0.{}.{}:40000", i / 256, i % 256);
    load.callers.push_back(std::make_shared<const Credentials>(std::move(caller)));
  }
  for (std::size_t i = 0; i < counts[1]; ++i)
    wire::AppendBytes(load.requests.emplace_back(), 1, fmt::format("shop/folder{}/key", i));
  NoLog log;
  UsageMeter meter(std::make_shared<UsageLedger>(log, 300ms, Now));
  double with = 1e9;
  double without = 1e9;
  for (int round = 0; round < 7; ++round) {
    with = std::min(with, NanosecondsEach(load, &meter));
    without = std::min(without, NanosecondsEach(load, nullptr));
  }
  fmt::print("{:.0f}\n", with - without);
  return 0;
}
}  // namespace
}  // namespace holdfast

int main(int argc, char** argv) {
  std::vector<std::size_t> counts;
  for (int i = 1; i < argc; ++i)
    counts.push_back(holdfast::ParseInteger<std::size_t>(argv[i]).value_or(0));
  if (counts.size() == 3 && std::ranges::count(counts, 0) == 0) return holdfast::Run(counts);
  fmt::print(stderr, "usage: meter_cost CALLERS PREFIXES CALLS_A_TURN\n");
  return 2;
}
