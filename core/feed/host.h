#pragma once
#include <functional>
#include <memory>
#include <optional>

#include "core/api/feed.pb.h"
#include "core/api/history.h"
#include "core/api/key_range.h"
#include "core/api/service.h"
#include "core/auth/identity.h"
#include "core/usage/usage_meter.h"

namespace holdfast::feed {
// A caller that the host has identified.
class KnownCaller {
 public:
  virtual ~KnownCaller() = default;
  // Its rights now, or why it has none any more.
  [[nodiscard]] virtual Result<IdentityPtr> identity() const = 0;
  // How much longer its credentials may start anything new; none for ever.
  [[nodiscard]] virtual std::optional<Duration> lifetime() const = 0;
};

// Keeps one range's changes coming into the host's history.
class RangeSubscription {
 public:
  enum class State : std::uint8_t { kPending, kLive, kLost };

  virtual ~RangeSubscription() = default;
  [[nodiscard]] virtual State state() const = 0;
  // The history has all of the range's changes from this revision on.
  [[nodiscard]] virtual Revision oldest() const = 0;
  [[nodiscard]] virtual Revision compacted() const = 0;
};

// A member or a proxy, as the serving end of the feed sees it.
// Each `done` runs at most once, now or later.
class Host {
 public:
  using Identified = Result<std::unique_ptr<KnownCaller>>;

  virtual ~Host() = default;
  [[nodiscard]] virtual const History& history() const = 0;
  // The history and every identity are at least as new as this index of the log.
  [[nodiscard]] virtual LogIndex applied() const = 0;
  // All but `protocol` and `out_of_touch_us`.
  virtual const holdfastpb::FeedState& state() = 0;
  // The encoded Trust, which is the same object until it changes. Null if there is none.
  [[nodiscard]] virtual const std::shared_ptr<const std::string>& trust() const = 0;
  [[nodiscard]] virtual Duration out_of_touch() const = 0;

  virtual void Identify(std::shared_ptr<const Credentials> credentials,
                        std::function<void(Identified)> done) = 0;
  // `caller` may read the range. It is null while auth is off. Returns null if there is no room.
  virtual std::shared_ptr<const RangeSubscription> Subscribe(const KeyRange& range, bool previous,
                                                             const KnownCaller* caller) = 0;
  // Succeeds once the host holds every write that was acknowledged, anywhere, before this call.
  virtual void ReadIndex(std::function<void(const Status&)> done) = 0;
  // Asks for a turn soon.
  virtual void Wake() = 0;
  virtual UsageMeter& meter() = 0;
};
}  // namespace holdfast::feed
