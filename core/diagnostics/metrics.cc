#include "core/diagnostics/metrics.h"

#include <fmt/core.h>

#include "core/api/node.pb.h"
#include "core/api/reports/samples.h"
#include "core/api/reports/tls_view.h"
#include "core/diagnostics/describe.h"

namespace holdfast {
namespace {
void MeasureLinks(const ReplicaView& replica, Samples& samples) {
  const std::string self = fmt::format("{:x}", Raw(replica.raft.self()));
  for (const auto& [id, link] : replica.peers.all()) {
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
    const PeerTransport::Traffic traffic = replica.transport.TrafficWith(id);
    samples.Counter("etcd_network_peer_sent_bytes_total", "Bytes of messages to the peer.",
                    traffic.sent, {{"To", peer}});
    samples.Counter("etcd_network_peer_received_bytes_total", "Bytes of messages from the peer.",
                    traffic.received, {{"From", peer}});
  }
}

void MeasureCluster(const ReplicaView& replica, Samples& samples) {
  holdfastpb::DescribeResponse view;
  DescribeCluster(replica, view);
  samples.Gauge("holdfast_voters", "Members with a vote.", view.voters());
  samples.Gauge("holdfast_sound_voters", "Voters that are in touch, caught up and able to write.",
                view.sound_voters());
  samples.Gauge("holdfast_failures_tolerated", "Further voters that may fail without an outage.",
                view.failures_tolerated());
  samples.Gauge("holdfast_critical_zones", "Zones whose loss would stop the cluster now.",
                view.critical_zones_size());
  for (const holdfastpb::MemberView& member : view.members()) {
    if (member.role() != "learner") continue;
    samples.Gauge(
        "holdfast_learner_lag_seconds", "The age of the oldest write that a learner may lack.",
        ToSeconds(Duration(member.lag_us())), {{"learner", fmt::format("{:x}", member.id())}});
  }
}
}  // namespace

void MeasureReplica(const ReplicaView& replica, const ReplicaCounters& counters,
                    holdfastpb::MetricsResponse& out) {
  Samples samples(out);
  const auto& [options, env, node, raft, peers, health, transport, events] = replica;
  samples.Gauge("etcd_server_id", "This member's id.", 1,
                {{"server_id", fmt::format("{:x}", Raw(raft.self()))}});
  samples.Gauge("holdfast_member_info", "This member's name, zone and cluster.", 1,
                {{"cluster_id", fmt::format("{:x}", Raw(transport.cluster()))},
                 {"name", options.name},
                 {"zone", options.zone}});
  samples.Gauge("etcd_server_has_leader", "Whether this member knows a leader.",
                raft.leader() != kNoMember);
  samples.Gauge("etcd_server_is_leader", "Whether this member leads.", raft.leading() != nullptr);
  samples.Gauge("etcd_server_is_learner", "Whether this member lacks a vote.",
                !raft.membership().IsVoter(raft.self()));
  samples.Counter("etcd_server_leader_changes_seen_total", "Leaders that it has followed or been.",
                  counters.leader_changes);
  samples.Counter("etcd_server_proposals_committed_total", "The committed index.",
                  Raw(raft.committed()));
  samples.Counter("etcd_server_proposals_applied_total", "The applied index.", Raw(raft.applied()));
  samples.Counter("etcd_server_proposals_failed_total",
                  "Writes that timed out, or found no leader or no room.",
                  node.proposals().failed());
  samples.Gauge("etcd_server_proposals_pending", "Writes that wait to be applied.",
                node.proposals().size());
  samples.Gauge("holdfast_reads_pending", "Reads that wait for a ReadIndex.", node.pending_reads());
  samples.Counter("holdfast_early_commits_total",
                  "Entries that it committed before the leader said so.", raft.early_commits());
  samples.Counter("holdfast_quorum_reads_total",
                  "ReadIndex requests that it confirmed without the leader's heartbeats.",
                  raft.quorum_reads());
  samples.Counter("holdfast_snapshots_saved_total", "Snapshots of its own state.",
                  node.snapshots_saved());
  samples.Counter("holdfast_snapshots_installed_total", "Snapshots taken from peers.",
                  node.snapshots_installed());
  samples.Gauge("holdfast_backup_failing", "Whether its latest scheduled backup failed.",
                !health.health_report().backup_problem().empty());
  samples.Counter("holdfast_backup_failures_total", "Scheduled backups that failed.",
                  counters.backups_failed);
  samples.Gauge("holdfast_backup_last_success_timestamp_seconds",
                "When its newest scheduled backup was saved; 0 if there is none.",
                ToSeconds(counters.newest_backup));

  const auto& syncs = node.wal().sync_times();
  samples.Histogram("etcd_disk_wal_fsync_duration_seconds",
                    "Writes to the log, each with its sync.", syncs.kBounds, syncs.counts,
                    syncs.sum);
  samples.Counter("etcd_disk_wal_write_bytes_total", "Bytes written to the log.",
                  node.wal().bytes_written());
  samples.Gauge("holdfast_log_sync_seconds", "What a sync of the log takes.",
                ToSeconds(Duration(health.health_report().sync())));
  samples.Counter("holdfast_repairs_total", "Of its state or its files.",
                  health.health_report().repairs());
  samples.Gauge("holdfast_feature_level", "The cluster's.",
                raft.applied_membership().feature_level);
  samples.Gauge("holdfast_disk_stuck", "Whether it is fenced for a stuck disk.",
                health.disk_stuck());
  samples.Gauge("holdfast_unable", "Whether it is stopping, repairing itself, or cannot write.",
                health.health_report().unfit_to_lead());
  samples.Gauge("holdfast_penalised", "Whether it holds back from leading after a recent trouble.",
                health.health_report().penalised());

  const Timeouts& timeouts = health.timeouts();
  samples.Gauge("holdfast_heartbeat_interval_seconds", "In force now.",
                ToSeconds(timeouts.heartbeat()));
  samples.Gauge("holdfast_election_timeout_seconds", "In force now.",
                ToSeconds(timeouts.election()));
  samples.Gauge("holdfast_timeouts_reason", "Why the timeouts are what they are.", 1,
                {{"reason", timeouts.reason().substr(0, timeouts.reason().find(':'))}});
  samples.Gauge("holdfast_scheduling_delay_seconds",
                "How late this process has lately been in running.",
                ToSeconds(Duration(health.health_report().lag())));
  MeasureTls(env.tls, samples);
  MeasureLinks(replica, samples);
  MeasureCluster(replica, samples);
}
}  // namespace holdfast
