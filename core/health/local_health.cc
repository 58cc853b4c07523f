#include "core/health/local_health.h"

#include <algorithm>
#include <tuple>

#include "core/base/version.h"

namespace holdfast {
namespace {
constexpr Duration kSteadyAfter = 5s;  // Since the process started.
constexpr Duration kMaxLag = 250ms;
}  // namespace

// One pause says nothing about the next. Only delays that keep coming count as the machine's.
void LocalHealth::RecordLag(Duration lag) {
  lag_ = std::max(lag_, std::min({lag, last_spike_, kMaxLag}));
  last_spike_ = std::max(last_spike_, std::min(lag, kMaxLag));
}

void LocalHealth::OnPing(MemberId from, const peer::Ping& ping) {
  if (from != raft_.leader() || ping.election() <= 0) return;
  timeouts_.Adopt(raft_.now(), Duration(ping.election()), Duration(ping.heartbeat()),
                  ping.timing_reason());
}

void LocalHealth::ObserveRole() {
  if (leading_ && raft_.leading() == nullptr && !transferring_) Penalise();
  leading_ = raft_.leading() != nullptr;
  transferring_ = leading_ && raft_.leading()->transferee != kNoMember;
}

void LocalHealth::CountRepair(const std::string& cause) {
  report().set_repairs(report().repairs() + 1);
  report().set_last_repair(cause);
}

void LocalHealth::CheckLinks() {
  const Membership& membership = raft_.membership();
  // Peers whose processes are down are no fault of this member's links.
  std::size_t down = 0;
  for (const auto& [id, link] : peers_.all()) {
    if (!link.up && link.refused && membership.IsVoter(id)) ++down;
  }
  if (peers_.reachable_voters() >= membership.quorum()) {
    had_majority_ = true;
  } else if (had_majority_ && peers_.reachable_voters() + down < membership.quorum()) {
    Penalise();
  }
}

void LocalHealth::CheckDisk() {
  const Duration stalled = node_.wal().stalled_for();
  std::size_t healthy = 0;
  for (const auto& [id, link] : peers_.all()) {
    if (link.up && raft_.membership().IsVoter(id) &&
        Duration(link.health_report.sync()) < stalled / 4) {
      ++healthy;
    }
  }
  // If every disk is slow, taking this one away would not help.
  const bool stuck =
      stalled > kStuckAfter && (disk_stuck_ || healthy >= raft_.membership().quorum() ||
                                (healthy > 0 && healthy + 1 >= peers_.reachable_voters()));
  if (stuck != std::exchange(disk_stuck_, stuck)) {
    events_.Announce(event::kOutOfService, LogLevel::kWarn,
                     stuck ? "the disk is stuck: ending streams and failing health checks"
                           : "the disk has come back");
  }
  if (!stuck) return;
  Penalise();
  if (stalled > options_.disk_stall_limit) {
    exit_ = {ExitCode::kDiskStuck,
             "a write to the log has not finished in " + Milliseconds(stalled)};
  }
}

std::string LocalHealth::Trouble(bool stopping) const {
  if (stopping) return "it is stopping";
  if (node_.corrupt()) return "it is reloading its state from a peer";
  if (disk_stuck_) return "its disk is stuck";
  if (node_.wal().full()) return "its disk is full";
  if (raft_.abstaining()) {
    const MemberId awaited = stale_dir_.AwaitedMember();
    return "its data directory is an old copy, so it waits for a leader or for " +
           (awaited != kNoMember ? raft_.membership().NameOf(awaited) : "every other member");
  }
  return raft_.has_lost_entries() ? "it is repairing its log from peers" : "";
}

// Members take turns, best placed first, so that the first campaign usually wins.
Duration LocalHealth::CampaignDelay() const {
  const Duration election = timeouts_.election();
  if (health_report().unfit_to_lead()) return 4 * election;
  const auto place = [](const peer::HealthReport& health_report, const MemberInfo& member) {
    return std::tuple(health_report.penalised(), -std::int64_t{member.profile.leader_priority},
                      member.id);
  };
  const MemberInfo* self = raft_.membership().Find(raft_.self());
  if (self == nullptr) return election;
  int ahead = 0;
  bool any_unpenalised = false;
  for (const MemberInfo& member : raft_.membership().members) {
    // After a start it waits to hear from each voter, for one timeout at most. The answer may be
    // that a recovered cluster has replaced this one, and then it must not elect a leader.
    const auto known = peers_.all().find(member.id);
    if (known != peers_.all().end() && !member.learner && known->second.their_clock == 0 &&
        !known->second.refused && raft_.now() - started_ < election) {
      return election;
    }
    const FailureDetector::Link* link = peers_.Up(member.id);
    if (link == nullptr || member.learner || member.id == last_leader_ ||
        link->health_report.unfit_to_lead()) {
      continue;
    }
    if (place(link->health_report, member) < place(health_report(), *self)) ++ahead;
    any_unpenalised |= !link->health_report.penalised();
  }
  const Duration turn = std::max<Duration>(election / 10, 2 * peers_.max_voter_rtt());
  return ahead * turn + (any_unpenalised ? penalty_.strikes(raft_.now()) * election / 4 : 0s);
}

void LocalHealth::Tick(bool stopping) {
  const Instant now = raft_.now();
  const MemberId leader = raft_.leader();
  if (leader != kNoMember) last_leader_ = leader;
  lag_ -= lag_ / 64;
  last_spike_ -= last_spike_ / 8;
  peers_.Tick();
  CheckLinks();
  CheckDisk();

  using Link = FailureDetector::Link;
  peer::Ping& ping = *ping_.mutable_ping();
  peer::HealthReport& own = report();
  own.set_reachable_voters(static_cast<std::uint32_t>(peers_.reachable_voters()));
  own.set_min_quorum_rtt(
      peers_.OfMajority({}, [](const Link& link) { return link.trips.best(); }).count());
  // A link that has gone quiet gives no samples, so its silence counts as one.
  own.set_recent_quorum_rtt(peers_
                                .OfMajority({},
                                            [&](const Link& link) {
                                              return std::max(
                                                  link.trips.recent(),
                                                  now - link.answered - 2 * timeouts_.heartbeat());
                                            })
                                .count());
  own.set_sync(node_.wal().sync_time().count());
  own.set_lag(lag_.count());
  own.set_penalised(penalty_.strikes(now) > 0);
  own.set_steady(!own.penalised() && now - started_ >= kSteadyAfter);
  own.set_trouble(Trouble(stopping));
  own.set_unfit_to_lead(!own.trouble().empty());
  own.set_wall_time(env_.WallTime(raft_.now()).count());
  own.set_answers_status_requests(true);
  own.set_applied(Raw(raft_.applied()));
  own.set_version(std::string(kVersion));
  own.set_feature_level(options_.max_feature_level);
  own.clear_silent();
  for (const auto& [id, link] : peers_.all()) {
    if (!link.up) own.add_silent(Raw(id));
  }

  if (leader == kNoMember || leader == raft_.self()) {
    timeouts_.Measure(
        now, {peers_.max_voter_rtt(),
              peers_.OfMajority({}, [](const Link& link) { return link.trips.jitter(); }),
              peers_.OfMajority(node_.wal().sync_time(),
                                [](const Link& l) { return l.health_report.sync(); }),
              peers_.OfMajority(lag_, [](const Link& link) { return link.health_report.lag(); })});
  }
  const bool leads = leader == raft_.self();
  ping.set_election(leads ? timeouts_.election().count() : 0);
  ping.set_heartbeat(leads ? timeouts_.heartbeat().count() : 0);
  ping.set_timing_reason(leads ? timeouts_.reason() : "");
  campaign_delay_ = CampaignDelay();
  peers_.SendPings(ping_);
}

raft::Timing LocalHealth::timing() const {
  const FailureDetector::Link* leader = peers_.Up(raft_.leader());
  const peer::HealthReport& leaders_report =
      leader != nullptr ? leader->health_report : health_report();
  return {
      timeouts_.heartbeat(),  timeouts_.election(),
      campaign_delay_,        health_report().unfit_to_lead() || penalty_.strikes(raft_.now()) > 1,
      peers_.max_voter_rtt(), Duration(leaders_report.min_quorum_rtt())};
}
}  // namespace holdfast
