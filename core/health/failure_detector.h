#pragma once
#include <map>
#include <set>
#include <vector>

#include "core/base/histogram.h"
#include "core/env/env.h"
#include "core/env/member_options.h"
#include "core/health/round_trips.h"
#include "core/health/stale_data_dir_detector.h"
#include "core/peer/event_log.h"

namespace holdfast {
// Pings every other member, to know which links work, how fast, and how the member at the far end
// says that it is doing.
class FailureDetector {
 public:
  struct Link {
    RoundTrips trips;
    peer::HealthReport health_report;
    bool up = false;       // Lately, a ping has been there and back.
    bool refused = false;  // Nothing listens there, so the link is not to blame.
    Instant changed;       // When `up` last did.
    Instant answered;
    Instant reconnected;
    std::int64_t last_echo = 0;
    std::int64_t their_clock = 0;
    Instant their_clock_at;
    Duration clock_offset{};  // How far its wall clock is ahead of ours.
    Histogram<100, 16> all_trips;
    std::uint64_t losses = 0;        // Times that it went down.
    std::uint64_t failed_pings = 0;  // Sent while it was down.
  };

  FailureDetector(const MemberOptions& options, const Env& env, const raft::Raft& raft,
                  const StaleDataDirDetector& stale_dir, PeerTransport& transport, EventLog& events,
                  std::uint64_t token)
      : options_(options),
        env_(env),
        raft_(raft),
        stale_dir_(stale_dir),
        transport_(transport),
        events_(events),
        token_(token) {}

  // Both return whether something has changed.
  bool OnPing(MemberId from, const peer::Ping& ping);
  bool OnRefused(MemberId id);
  void DiscountPause(Duration pause);
  // Follows the membership, and notices silence.
  void Tick();
  // Completes `message`'s ping for each peer, and sends it.
  void SendPings(peer::PeerMessage& message);

  [[nodiscard]] const std::map<MemberId, Link>& all() const { return links_; }
  // Null unless it is up.
  [[nodiscard]] const Link* Up(MemberId id) const;
  // Whether this very Tick found it down.
  [[nodiscard]] bool JustLost(MemberId id) const;
  [[nodiscard]] bool Refused(MemberId id) const {
    return links_.contains(id) && links_.at(id).refused;
  }
  // Voters that are up, with this member if it is one.
  [[nodiscard]] std::size_t reachable_voters() const;
  // The least value within which a majority of voters lies, taking `own` for this member. If too
  // few are up for a majority, the greatest among those that are.
  template <typename Measure>
  Duration OfMajority(Duration own, Measure measure) const {
    const Membership& membership = raft_.membership();
    std::vector<Duration> values = {own};
    for (const auto& [id, link] : links_) {
      if (link.up && membership.IsVoter(id)) values.push_back(Duration(measure(link)));
    }
    std::ranges::sort(values);
    return values[std::min(values.size(), membership.quorum()) - 1];
  }
  // The distance to the farthest voter that is up.
  [[nodiscard]] Duration max_voter_rtt() const;

 private:
  void Report(MemberId peer, LogLevel level, const std::string& text);

  const MemberOptions& options_;
  const Env& env_;
  const raft::Raft& raft_;
  const StaleDataDirDetector& stale_dir_;
  PeerTransport& transport_;
  EventLog& events_;
  std::uint64_t token_;
  std::map<MemberId, Link> links_;
  std::set<MemberId> unlisted_;  // They have pinged since the last SendPings.
  Instant searched_;
  Instant resumed_;
};
}  // namespace holdfast
