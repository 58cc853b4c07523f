#include "core/member/report.h"

#include <fmt/core.h>

#include "core/api/margin.h"
#include "core/api/node.pb.h"
#include "core/api/samples.h"

namespace holdfast {
namespace {
constexpr Duration kRecently = 10min;

// Where the log has no times to judge by.
constexpr std::int64_t kFarBehind = 100'000;
// The longest that a log goes without an entry while it has a leader.
constexpr Duration kLongestLull = 2s;

// How far the cluster has come. A follower that is behind knows that only from the leader's pings.
LogIndex Frontier(const Context& context, const Links& links) {
  const Links::Link* leader = links.Up(context.raft.leader());
  return std::max(context.raft.committed(),
                  leader != nullptr ? LogIndex(leader->condition.applied()) : LogIndex());
}

// The age of the oldest entry that a member has yet to apply, or the least that it can be.
Duration LagTime(const Context& context, LogIndex applied) {
  const RaftLog& log = context.raft.log();
  if (applied > log.last()) return {};
  const ClusterTime oldest = applied == log.last() ? log.ClockAt(applied) + kLongestLull
                                                   : log.ClockAt(std::max(applied + 1, log.base()));
  return std::max(context.raft.clock() - oldest, Duration());
}

// Returns whether a member that has applied that much is within a few seconds of the cluster.
bool DescribeLag(const Context& context, LogIndex frontier, LogIndex applied,
                 holdfastpb::MemberView& view) {
  const bool led = context.raft.leader() != kNoMember;
  if (applied >= frontier) return led;
  view.set_lag(frontier - applied);
  view.set_lag_us(LagTime(context, applied).count());
  // Under load, the log may not reach back even to the last ping.
  const RaftLog& log = context.raft.log();
  const bool timed = applied >= log.base() && applied < log.last();
  if (!timed && (frontier - applied >= kFarBehind || applied == LogIndex())) return false;
  return led && Duration(view.lag_us()) < 1s + context.timing.election;
}

std::uint32_t RecentElections(const Context& context) {
  const std::int64_t since = (context.wall_time() - kRecently).count();
  std::uint32_t count = 0;
  context.chronicle.VisitBackwards([&](const peer::Event& event) {
    if (event.time() < since) return false;
    // The warnings of this kind are of leaders that step down.
    const bool won = event.level() == static_cast<std::uint32_t>(LogLevel::kInfo);
    if (event.kind() == event::kElection && won) ++count;
    return true;
  });
  return count;
}

void MeasureLinks(const Context& context, const Links& links, Samples& samples) {
  const std::string self = fmt::format("{:x}", Raw(context.self()));
  for (const auto& [id, link] : links.all()) {
    const std::string peer = fmt::format("{:x}", Raw(id));
    samples.Gauge("holdfast_peer_up", "Whether the link works both ways.", link.up,
                  {{"peer", peer}});
    samples.Gauge("holdfast_peer_round_trip_seconds", "The quickest of the last few.",
                  ToSeconds(link.trips.distance()), {{"peer", peer}});
    samples.Gauge("holdfast_peer_jitter_seconds", "The usual excess over the round trip.",
                  ToSeconds(link.trips.jitter()), {{"peer", peer}});
    samples.Gauge("holdfast_peer_clock_offset_seconds", "How far the peer's clock is ahead.",
                  ToSeconds(link.clock_offset), {{"peer", peer}});

    samples.Gauge("etcd_network_active_peers", "Whether the link works both ways.", link.up,
                  {{"Local", self}, {"Remote", peer}});
    samples.Counter("etcd_network_disconnected_peers_total", "Times that the link went down.",
                    link.losses, {{"Local", self}, {"Remote", peer}});
    samples.Counter("etcd_network_peer_sent_failures_total", "Pings sent while the link was down.",
                    link.failed_pings, {{"To", peer}});
    samples.Histogram("etcd_network_peer_round_trip_time_seconds", "Round trips of pings.",
                      link.all_trips.kBounds, link.all_trips.counts, link.all_trips.sum,
                      {{"To", peer}});
    const Post::Traffic traffic = context.post.TrafficWith(id);
    samples.Counter("etcd_network_peer_sent_bytes_total", "Bytes of messages to the peer.",
                    traffic.sent, {{"To", peer}});
    samples.Counter("etcd_network_peer_received_bytes_total", "Bytes of messages from the peer.",
                    traffic.received, {{"From", peer}});
  }
}

void MeasureCluster(const Context& context, const Links& links, const Vitals& vitals,
                    Samples& samples) {
  holdfastpb::DescribeResponse view;
  DescribeReplica(context, links, vitals, view);
  samples.Gauge("holdfast_voters", "Members with a vote.", view.voters());
  samples.Gauge("holdfast_sound_voters", "Voters that are in touch, caught up and able to write.",
                view.sound_voters());
  samples.Gauge("holdfast_failures_tolerated", "Further voters that may fail without an outage.",
                view.failures_tolerated());
  samples.Gauge("holdfast_critical_zones", "Zones whose loss would stop the cluster now.",
                view.critical_zones_size());
}
}  // namespace

std::optional<std::string> ZoneWarning(const Membership& membership) {
  std::map<std::string, std::size_t> voters;
  for (const MemberInfo& member : membership.members) {
    if (!member.learner && !member.profile.zone.empty()) ++voters[member.profile.zone];
  }
  for (const auto& [zone, count] : voters) {
    if (count < membership.quorum() || membership.voters() == 1) continue;
    return fmt::format(
        "zone {} holds a majority of the voters ({} of {}): losing it stops the cluster",
        Quoted(zone), count, membership.voters());
  }
  return std::nullopt;
}

void DescribeReplica(const Context& context, const Links& links, const Vitals& vitals,
                     holdfastpb::DescribeResponse& out) {
  out.set_name(context.options.name);
  out.set_feature_level(context.applied_membership().feature_level);
  out.set_last_log_term(Raw(context.raft.log().end().term));
  out.set_last_log_index(Raw(context.raft.log().last()));
  if (context.corrupt) out.add_warnings("this member is reloading its state from a peer");
  const LogIndex frontier = Frontier(context, links);
  for (const MemberInfo& member : context.applied_membership().members) {
    holdfastpb::MemberView& view = *out.add_members();
    view.set_id(Raw(member.id));
    view.set_name(member.profile.name);
    view.set_zone(member.profile.zone);
    view.set_role(member.id == context.raft.leader() ? "leader"
                  : member.standby                   ? "standby"
                  : member.learner                   ? "learner"
                                                     : "follower");
    view.set_leader_priority(member.profile.leader_priority);
    view.mutable_peer_urls()->Assign(member.peer_urls.begin(), member.peer_urls.end());
    view.mutable_client_urls()->Assign(member.profile.client_urls.begin(),
                                       member.profile.client_urls.end());
    const Links::Link* link = links.Up(member.id);
    if (link == nullptr && member.id != context.self()) {
      out.add_warnings(context.NameOf(member.id) + " is out of touch");
      continue;
    }
    const peer::Condition& condition = link != nullptr ? link->condition : vitals.condition();
    view.set_reachable(true);
    view.set_round_trip_us(link != nullptr ? link->trips.distance().count() : 0);
    view.set_sync_us(condition.sync());
    view.set_applied_index(condition.applied());
    const LogIndex applied = link != nullptr ? LogIndex(condition.applied()) : context.applied;
    view.set_sound(DescribeLag(context, frontier, applied, view) && !condition.unable());
    for (const std::uint64_t silent : condition.silent()) view.add_links()->set_peer_id(silent);
    view.set_version(condition.version());
    view.set_feature_level(condition.feature_level());
    view.set_repairs(condition.repairs());
    view.set_last_repair(condition.last_repair());
    if (condition.unable()) view.set_trouble(condition.trouble());
    if (link != nullptr) view.set_clock_offset_us(link->clock_offset.count());
  }
  DescribeMargin(out);
  out.set_recent_elections(RecentElections(context));
  if (const auto warning = ZoneWarning(context.applied_membership())) out.add_warnings(*warning);
  if (context.raft.owes_entries()) out.add_warnings("this member is repairing its log from peers");
  out.mutable_timeouts()->set_heartbeat_us(vitals.timeouts().heartbeat().count());
  out.mutable_timeouts()->set_election_us(vitals.timeouts().election().count());
  out.mutable_timeouts()->set_reason(vitals.timeouts().reason());
}

void MeasureReplica(const Context& context, const Links& links, const Vitals& vitals,
                    const Tallies& tallies, holdfastpb::MetricsResponse& out) {
  Samples samples(out);
  const raft::Raft& raft = context.raft;
  samples.Gauge("etcd_server_id", "This member's id.", 1,
                {{"server_id", fmt::format("{:x}", Raw(context.self()))}});
  samples.Gauge("holdfast_member_info", "This member's name, zone and cluster.", 1,
                {{"cluster_id", fmt::format("{:x}", Raw(context.identity.cluster))},
                 {"name", context.options.name},
                 {"zone", context.options.zone}});
  samples.Gauge("etcd_server_has_leader", "Whether this member knows a leader.",
                raft.leader() != kNoMember);
  samples.Gauge("etcd_server_is_leader", "Whether this member leads.", raft.leading() != nullptr);
  samples.Gauge("etcd_server_is_learner", "Whether this member lacks a vote.",
                !context.membership().IsVoter(context.self()));
  samples.Counter("etcd_server_leader_changes_seen_total", "Leaders that it has followed or been.",
                  tallies.leader_changes);
  samples.Counter("etcd_server_proposals_committed_total", "The committed index.",
                  Raw(raft.committed()));
  samples.Counter("etcd_server_proposals_applied_total", "The applied index.",
                  Raw(context.applied));
  samples.Counter("etcd_server_proposals_failed_total",
                  "Writes that timed out, or found no leader or no room.",
                  context.meters.proposals_failed);
  samples.Gauge("etcd_server_proposals_pending", "Writes that wait to be applied.",
                tallies.proposals_pending);
  samples.Gauge("holdfast_reads_pending", "Reads that wait for a barrier.", tallies.reads_pending);
  samples.Counter("holdfast_snapshots_saved_total", "Snapshots of its own state.",
                  tallies.snapshots_saved);
  samples.Counter("holdfast_snapshots_installed_total", "Snapshots taken from peers.",
                  tallies.snapshots_installed);

  const auto& syncs = context.meters.log_syncs;
  samples.Histogram("etcd_disk_wal_fsync_duration_seconds",
                    "Writes to the log, each with its sync.", syncs.kBounds, syncs.counts,
                    syncs.sum);
  samples.Counter("etcd_disk_wal_write_bytes_total", "Bytes written to the log.",
                  context.meters.log_bytes);
  samples.Gauge("holdfast_log_sync_seconds", "What a sync of the log takes.",
                ToSeconds(Duration(vitals.condition().sync())));
  samples.Counter("holdfast_repairs_total", "Of its state or its files.", context.repairs);
  samples.Gauge("holdfast_feature_level", "The cluster's.",
                context.applied_membership().feature_level);
  samples.Gauge("holdfast_disk_stuck", "Whether it is fenced for a stuck disk.",
                vitals.disk_stuck());
  samples.Gauge("holdfast_unable", "Whether it is stopping, repairing itself, or cannot write.",
                vitals.condition().unable());
  samples.Gauge("holdfast_penalised", "Whether it holds back from leading after a recent trouble.",
                vitals.condition().penalised());

  const Timeouts& timeouts = vitals.timeouts();
  samples.Gauge("holdfast_heartbeat_interval_seconds", "In force now.",
                ToSeconds(timeouts.heartbeat()));
  samples.Gauge("holdfast_election_timeout_seconds", "In force now.",
                ToSeconds(timeouts.election()));
  samples.Gauge("holdfast_timeouts_reason", "Why the timeouts are what they are.", 1,
                {{"reason", timeouts.reason().substr(0, timeouts.reason().find(':'))}});
  samples.Gauge("holdfast_scheduling_delay_seconds",
                "How late this process has lately been in running.",
                ToSeconds(Duration(vitals.condition().lag())));
  MeasureLinks(context, links, samples);
  MeasureCluster(context, links, vitals, samples);
}
}  // namespace holdfast
