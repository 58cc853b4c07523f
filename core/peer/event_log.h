#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "core/base/event_kinds.h"
#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/base/logger.h"
#include "core/peer/peer.pb.h"

namespace holdfast {
// The newest events of all members, in memory. What it keeps depends only on which events it was
// given, not on their order, so members that have told each other everything hold the same record.
class EventLog {
 public:
  // Past either, the oldest go. Link events have their own bound, so that a link which flaps
  // cannot push out the elections and repairs.
  static constexpr std::size_t kMaxLinkEvents = 250;
  static constexpr std::size_t kMaxOtherEvents = 750;
  // Longer texts and names are cut.
  static constexpr std::size_t kMaxTextBytes = 1000;

  using Event = holdfastpb::peer::Event;

  // `incarnation` is random for each run. `wall_time` gives the time since 1970.
  EventLog(Logger& log, std::uint64_t incarnation, MemberId self, std::string name,
           std::function<Duration()> wall_time)
      : log_(log),
        incarnation_(incarnation),
        self_(self),
        name_(std::move(name)),
        wall_time_(std::move(wall_time)) {}

  // Adds an event of this member's. Announce also writes the text to the log.
  void Record(std::string_view kind, LogLevel level, const std::string& text);
  void Announce(std::string_view kind, LogLevel level, const std::string& text);
  // Adds one of any member's. Does nothing if it has the event, or has no room for one so old.
  void Add(const Event& event);

  [[nodiscard]] std::uint64_t incarnation() const { return incarnation_; }
  // By a number that rises with each event that is added.
  [[nodiscard]] const std::map<std::uint64_t, Event>& arrivals() const { return arrivals_; }
  [[nodiscard]] std::uint64_t latest() const { return latest_; }
  // Newest first, until `visit` returns false.
  template <typename Visit>
  void VisitBackwards(Visit visit) const {
    for (auto it = by_time_.rbegin(); it != by_time_.rend(); ++it) {
      if (!visit(arrivals_.at(it->second))) return;
    }
  }

 private:
  using Place = std::tuple<std::int64_t, std::uint64_t, std::uint64_t>;  // Time, run, number.

  Logger& log_;
  std::uint64_t incarnation_;
  MemberId self_;
  std::string name_;
  std::function<Duration()> wall_time_;
  std::map<std::uint64_t, Event> arrivals_;
  std::map<Place, std::uint64_t> by_time_;
  std::set<Place> link_events_;
  std::set<Place> other_events_;
  std::uint64_t latest_ = 0;
};
}  // namespace holdfast
