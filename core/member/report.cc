#include "core/member/report.h"

#include <fmt/core.h>

#include "core/api/node.pb.h"

namespace holdfast {
namespace {
double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Whether a member that has applied that much is within a few seconds of this one.
bool Current(const Context& context, LogIndex applied) {
  const RaftLog& log = context.raft.log();
  if (context.raft.leader() == kNoMember) return false;
  if (applied >= context.raft.committed()) return true;
  // Under load, the log may not reach back even to the last ping.
  if (applied < log.base()) return log.base() - applied < 100'000 && applied > LogIndex();
  return context.raft.clock() - log.ClockAt(applied + 1) < 1s + context.timing.election;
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
    view.set_sound(!condition.unable() && Current(context, LogIndex(condition.applied())));
    view.set_version(condition.version());
    view.set_feature_level(condition.feature_level());
    view.set_repairs(condition.repairs());
    view.set_last_repair(condition.last_repair());
  }
  if (const auto warning = ZoneWarning(context.applied_membership())) out.add_warnings(*warning);
  if (context.raft.owes_entries()) out.add_warnings("this member is repairing its log from peers");
  out.mutable_timeouts()->set_heartbeat_us(vitals.timeouts().heartbeat().count());
  out.mutable_timeouts()->set_election_us(vitals.timeouts().election().count());
  out.mutable_timeouts()->set_reason(vitals.timeouts().reason());
}

void MeasureReplica(const Context& context, const Links& links, const Vitals& vitals,
                    const Tallies& tallies, holdfastpb::MetricsResponse& out) {
  const auto add = [&](const char* name, const char* help, auto value) {
    holdfastpb::Sample* sample = out.add_samples();
    sample->set_name(name);
    sample->set_help(help);
    sample->set_counter(std::string_view(name).ends_with("_total"));
    sample->set_value(static_cast<double>(value));
    return sample;
  };
  const auto label = [](holdfastpb::Sample* sample, const char* name, const std::string& value) {
    holdfastpb::Sample::Label& added = *sample->add_labels();
    added.set_name(name);
    added.set_value(value);
  };
  const raft::Raft& raft = context.raft;
  add("etcd_server_has_leader", "Whether this member knows a leader.", raft.leader() != kNoMember);
  add("etcd_server_is_leader", "Whether this member leads.", raft.leading() != nullptr);
  add("etcd_server_is_learner", "Whether this member lacks a vote.",
      !context.membership().IsVoter(context.self()));
  add("etcd_server_leader_changes_seen_total", "Leaders that it has followed or been.",
      tallies.leader_changes);
  add("etcd_server_proposals_committed_total", "The committed index.", Raw(raft.committed()));
  add("etcd_server_proposals_applied_total", "The applied index.", Raw(context.applied));
  add("etcd_server_proposals_pending", "Writes that wait to be applied.",
      tallies.proposals_pending);
  add("holdfast_reads_pending", "Reads that wait for a barrier.", tallies.reads_pending);
  add("holdfast_snapshots_saved_total", "Snapshots of its own state.", tallies.snapshots_saved);
  add("holdfast_snapshots_installed_total", "Snapshots taken from peers.",
      tallies.snapshots_installed);
  add("holdfast_log_sync_seconds", "What a sync of the log takes.",
      Seconds(Duration(vitals.condition().sync())));
  add("holdfast_repairs_total", "Of its state or its files.", context.repairs);
  add("holdfast_feature_level", "The cluster's.", context.applied_membership().feature_level);
  add("holdfast_disk_stuck", "Whether it is fenced for a stuck disk.", vitals.disk_stuck());
  add("holdfast_penalised", "Whether it holds back from leading after a recent trouble.",
      vitals.condition().penalised());

  const Timeouts& timeouts = vitals.timeouts();
  add("holdfast_heartbeat_interval_seconds", "In force now.", Seconds(timeouts.heartbeat()));
  add("holdfast_election_timeout_seconds", "In force now.", Seconds(timeouts.election()));
  label(add("holdfast_timeouts_reason", "Why the timeouts are what they are.", 1), "reason",
        timeouts.reason().substr(0, timeouts.reason().find(':')));
  add("holdfast_scheduling_delay_seconds", "How late this process has lately been in running.",
      Seconds(Duration(vitals.condition().lag())));
  for (const auto& [id, link] : links.all()) {
    const std::string peer = fmt::format("{:x}", Raw(id));
    label(add("holdfast_peer_up", "Whether the link works both ways.", link.up), "peer", peer);
    label(add("holdfast_peer_round_trip_seconds", "The quickest of the last few.",
              Seconds(link.trips.distance())),
          "peer", peer);
    label(add("holdfast_peer_jitter_seconds", "The usual excess over the round trip.",
              Seconds(link.trips.jitter())),
          "peer", peer);
  }
}
}  // namespace holdfast
