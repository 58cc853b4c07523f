#pragma once
#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/base/random.h"
#include "proxy/proxy.h"

namespace holdfast::proxy {
// How long a call that has no deadline is tried.
constexpr Duration kLongestWait = 15s;

// What all parts of one proxy share.
struct Context {
  Context(ProxyOptions settings, ProxyWorld outside)
      : options(std::move(settings)), world(std::move(outside)), random(world.seed) {}

  // Whether `when` has come. If not, asks for a turn by then.
  bool Reached(Instant when) {
    if (now < when) due = std::min(due, when);
    return now >= when;
  }
  // A time between half of `delay` and all of it from now.
  Instant Jittered(Duration delay) { return now + random.Between(delay / 2, delay); }
  [[nodiscard]] std::function<void()> Waker() {
    return [this] { world.wake(); };
  }

  const ProxyOptions options;
  ProxyWorld world;
  Random random;
  const std::uint64_t id = random.Next();
  const std::shared_ptr<const Credentials> anonymous = std::make_shared<const Credentials>();
  const std::shared_ptr<const Credentials> own =
      std::make_shared<const Credentials>(Credentials{options.token, {}, {}, {}, {}, {}});
  Instant now;
  Instant due = kNever;  // Of the next turn.
  Duration late{};       // How long after it was due this one came.
};

// `first`, doubled `times` times, but no more than `most`.
inline Duration Doubled(Duration first, int times, Duration most) {
  return std::min(first * (std::int64_t{1} << std::min(times, 20)), most);
}
}  // namespace holdfast::proxy
