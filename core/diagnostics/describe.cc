#include "core/diagnostics/describe.h"

#include <fmt/core.h>

#include "core/api/node.pb.h"
#include "core/api/reports/failure_tolerance.h"
#include "core/api/reports/findings.h"

namespace holdfast {
namespace {
constexpr Duration kRecently = 10min;

// Where the log has no times to judge by.
constexpr std::int64_t kFarBehind = 100'000;
// The longest that a log goes without an entry while it has a leader.
constexpr Duration kLongestLull = 2s;

// How far the cluster has come. A follower that is behind knows that only from the leader's pings.
LogIndex ClusterCommit(const ReplicaView& replica) {
  const FailureDetector::Link* leader = replica.peers.Up(replica.raft.leader());
  return std::max(replica.raft.committed(),
                  leader != nullptr ? LogIndex(leader->health_report.applied()) : LogIndex());
}

// The age of the oldest entry that a member has yet to apply, or the least that it can be.
Duration LagTime(const ReplicaView& replica, LogIndex applied) {
  const RaftLog& log = replica.raft.log();
  if (applied > log.last_index()) return {};
  const ClusterTime oldest = applied == log.last_index()
                                 ? log.ClockAt(applied) + kLongestLull
                                 : log.ClockAt(std::max(applied + 1, log.base()));
  return std::max(replica.raft.clock() - oldest, Duration());
}

// Returns whether a member that has applied that much is within a few seconds of the cluster.
bool DescribeLag(const ReplicaView& replica, LogIndex committed, LogIndex applied,
                 holdfastpb::MemberView& view) {
  const bool led = replica.raft.leader() != kNoMember;
  if (applied >= committed) return led;
  view.set_lag(committed - applied);
  view.set_lag_us(LagTime(replica, applied).count());
  // Under load, the log may not reach back even to the last ping.
  const RaftLog& log = replica.raft.log();
  const bool timed = applied >= log.base() && applied < log.last_index();
  if (!timed && (committed - applied >= kFarBehind || applied == LogIndex())) return false;
  return led && Duration(view.lag_us()) < 1s + replica.raft.timing().election;
}

Instant LastHeard(const FailureDetector::Link& link) {
  return link.their_clock != 0 ? link.their_clock_at : link.changed;
}

// A learner is what a lost region is recovered from, so its lag matters most when it is cut off.
// Nobody knows it then, but it cannot have what was written since the silence began.
void DescribeSilentLearner(const ReplicaView& replica, LogIndex committed, MemberId learner,
                           holdfastpb::MemberView& view) {
  std::optional<Instant> heard;
  for (const auto& [id, link] : replica.peers.all()) {
    if (learner == replica.raft.self() ? !replica.raft.membership().IsVoter(id) : id != learner)
      continue;
    heard = std::max(heard.value_or(Instant::min()), LastHeard(link));
    const LogIndex applied(link.health_report.applied());
    if (id == learner && link.their_clock != 0 && applied < committed)
      view.set_lag(committed - applied);
  }
  if (heard) view.set_lag_us((replica.raft.now() - *heard).count());
}

std::uint32_t RecentElections(const ReplicaView& replica) {
  const std::int64_t since = (replica.env.WallTime(replica.raft.now()) - kRecently).count();
  std::uint32_t count = 0;
  replica.events.VisitBackwards([&](const peer::Event& event) {
    if (event.time() < since) return false;
    // The warnings of this kind are of leaders that step down.
    const bool won = event.level() == static_cast<std::uint32_t>(LogLevel::kInfo);
    if (event.kind() == event::kElection && won) ++count;
    return true;
  });
  return count;
}
}  // namespace

std::optional<std::string> ZoneWarning(const Membership& membership) {
  std::map<std::string, std::size_t> voters;
  for (const MemberInfo& member : membership.members) {
    if (!member.learner && !member.profile.zone.empty()) ++voters[member.profile.zone];
  }
  for (const auto& [zone, count] : voters) {
    const bool majority = count >= membership.quorum();
    const bool critical = membership.voters() - count < membership.quorum();
    if (membership.voters() == 1 || !critical || (!majority && membership.voters() == 2)) continue;
    return fmt::format("zone {} holds {} of the voters ({} of {}): losing it stops the cluster",
                       Quoted(zone), majority ? "a majority" : "half", count, membership.voters());
  }
  return std::nullopt;
}

void DescribeCluster(const ReplicaView& replica, holdfastpb::DescribeResponse& out) {
  out.set_name(replica.options.name);
  out.set_feature_level(replica.raft.applied_membership().feature_level);
  out.set_last_log_term(Raw(replica.raft.log().last_id().term));
  out.set_last_log_index(Raw(replica.raft.log().last_index()));
  if (replica.node.corrupt()) out.add_warnings("this member is reloading its state from a peer");
  const LogIndex committed = ClusterCommit(replica);
  for (const MemberInfo& member : replica.raft.applied_membership().members) {
    holdfastpb::MemberView& view = *out.add_members();
    view.set_id(Raw(member.id));
    view.set_name(member.profile.name);
    view.set_zone(member.profile.zone);
    view.set_role(member.id == replica.raft.leader() ? "leader"
                  : member.standby                   ? "standby"
                  : member.learner                   ? "learner"
                                                     : "follower");
    view.set_leader_priority(member.profile.leader_priority);
    view.mutable_peer_urls()->Assign(member.peer_urls.begin(), member.peer_urls.end());
    view.mutable_client_urls()->Assign(member.profile.client_urls.begin(),
                                       member.profile.client_urls.end());
    const FailureDetector::Link* link = replica.peers.Up(member.id);
    if (link == nullptr && member.id != replica.raft.self()) {
      out.add_warnings(replica.raft.membership().NameOf(member.id) + " is out of touch");
      if (member.learner) DescribeSilentLearner(replica, committed, member.id, view);
      continue;
    }
    const peer::HealthReport& report =
        link != nullptr ? link->health_report : replica.health.health_report();
    view.set_reachable(true);
    view.set_round_trip_us(link != nullptr ? link->trips.distance().count() : 0);
    view.set_sync_us(report.sync());
    view.set_applied_index(report.applied());
    const LogIndex applied = link != nullptr ? LogIndex(report.applied()) : replica.raft.applied();
    view.set_sound(DescribeLag(replica, committed, applied, view) && !report.unfit_to_lead());
    if (member.learner && link == nullptr && replica.raft.leader() == kNoMember)
      DescribeSilentLearner(replica, committed, member.id, view);
    for (const std::uint64_t silent : report.silent()) view.add_links()->set_peer_id(silent);
    view.set_version(report.version());
    view.set_feature_level(report.feature_level());
    view.set_repairs(report.repairs());
    view.set_last_repair(report.last_repair());
    if (report.unfit_to_lead()) view.set_trouble(report.trouble());
    view.set_backup_problem(report.backup_problem());
    if (!report.backup_problem().empty()) {
      *out.add_findings() =
          MakeFinding(Severity::kWarning, "backup-failing",
                      replica.raft.membership().NameOf(member.id) +
                          " cannot save its backups: " + report.backup_problem(),
                      "Check the space, the owner and the disk of its --backup-dir.");
    }
    if (link != nullptr) view.set_clock_offset_us(link->clock_offset.count());
  }
  DescribeFailureTolerance(out);
  out.set_recent_elections(RecentElections(replica));
  if (const auto warning = ZoneWarning(replica.raft.applied_membership()))
    out.add_warnings(*warning);
  if (replica.raft.has_lost_entries())
    out.add_warnings("this member is repairing its log from peers");
  out.mutable_timeouts()->set_heartbeat_us(replica.health.timeouts().heartbeat().count());
  out.mutable_timeouts()->set_election_us(replica.health.timeouts().election().count());
  out.mutable_timeouts()->set_reason(replica.health.timeouts().reason());
}
}  // namespace holdfast
