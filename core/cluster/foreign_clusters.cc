#include "core/cluster/foreign_clusters.h"

#include <fmt/core.h>

#include "core/auth/secrets.h"
#include "core/cluster/duplicate_cluster.h"
#include "core/peer/peer_urls.h"

namespace holdfast {
namespace {
// Members that have been given up for lost may return, and elect a leader before they hear of it.
// For this long after its start, a member's leader does not show that the cluster has been working.
constexpr Duration kReturning = 3s;
// A member that is catching up gives way to a successor only after this long without a leader.
constexpr Duration kCatchUpPatience = 30s;
constexpr Duration kProbeInterval = 5s;
}  // namespace

void ForeignClusters::OnMessage(const Envelope& envelope) {
  const peer::PeerMessage& message = envelope.message;
  const bool foreign = envelope.cluster != transport_.cluster();
  if (raft_.leader() != kNoMember) had_leader_ = raft_.now();
  if (message.has_refusal() && envelope.to == raft_.self()) {
    OnRefusal(envelope.cluster, message.refusal());
  } else if (message.has_cluster_descriptor() && foreign) {
    OnDescriptor(message.cluster_descriptor());
  } else if (message.has_ping() && foreign) {
    OnPing(envelope);
  } else if (message.has_ping()) {
    foreign_urls_.erase(message.ping().url());
  }
}

// A predecessor that has removed the survivor pings nobody here, so the two would never meet.
void ForeignClusters::Tick() {
  if (raft_.leading() == nullptr || !lifecycle_.caught_up() || raft_.now() < next_probe_) return;
  next_probe_ = raft_.now() + kProbeInterval;
  for (const MemberInfo& member : identity_.predecessor.members) {
    if (FindByUrls(raft_.membership(), member.peer_urls) == nullptr)
      SendDescriptor(member.peer_urls.front(), /*met_by_join_name=*/false, /*reply=*/false);
  }
}

void ForeignClusters::OnPing(const Envelope& envelope) {
  const std::string& url = envelope.message.ping().url();
  log_.Fault(fmt::format("refusing {}: it belongs to cluster {:x}, and this is {:x}", Quoted(url),
                         Raw(envelope.cluster), Raw(transport_.cluster())));
  const bool superseded = Raw(envelope.cluster) == identity_.record.predecessor();
  peer::PeerMessage message =
      MakeRefusal(superseded ? peer::Refusal::SUPERSEDED : peer::Refusal::OTHER_CLUSTER,
                  options_.peer_urls.front());
  message.mutable_refusal()->set_survivor(identity_.record.survivor());
  transport_.SendTo(url, envelope.from, message);
  SendDescriptor(url, /*met_by_join_name=*/envelope.to == kNoMember, /*reply=*/false);
}

peer::ClusterDescriptor ForeignClusters::OwnDescriptor(bool met_by_join_name) const {
  peer::ClusterDescriptor descriptor;
  descriptor.set_cluster(Raw(transport_.cluster()));
  descriptor.set_url(options_.peer_urls.front());
  descriptor.set_has_leader(raft_.leader() != kNoMember && raft_.now() - started_ > kReturning);
  descriptor.set_voters(static_cast<std::uint32_t>(raft_.membership().voters()));
  for (const MemberInfo& member : raft_.membership().members) {
    if (member.data_dir_id != 0)
      descriptor.mutable_member_urls()->Add(member.peer_urls.begin(), member.peer_urls.end());
  }
  for (const MemberInfo& founder : identity_.founders.members)
    descriptor.add_founder_urls(founder.peer_urls.front());
  descriptor.set_token(identity_.Token());
  descriptor.set_founded_at(identity_.record.founded_at());
  for (const ClusterId ancestor : AncestorsOf(identity_.record))
    descriptor.add_ancestors(Raw(ancestor));
  if (!options_.join.empty())
    descriptor.set_group(Hmac(options_.join_token, "group " + options_.join));
  if (!identity_.predecessor.members.empty())
    descriptor.set_replaces(identity_.record.predecessor());
  descriptor.set_clock(raft_.clock().time_since_epoch().count());
  descriptor.set_met_by_join_name(met_by_join_name);
  return descriptor;
}

// One that is catching up does not know its own cluster well enough to speak or judge for it.
void ForeignClusters::SendDescriptor(const std::string& url, bool met_by_join_name, bool reply) {
  if (!lifecycle_.caught_up()) return;
  peer::PeerMessage message;
  *message.mutable_cluster_descriptor() = OwnDescriptor(met_by_join_name);
  message.mutable_cluster_descriptor()->set_reply(reply);
  transport_.SendTo(url, kNoMember, message);
}

bool ForeignClusters::MustStopFor(const peer::ClusterDescriptor& descriptor) const {
  return lifecycle_.caught_up() && !exit_ &&
         MustStopAsDuplicate(OwnDescriptor(descriptor.met_by_join_name()), descriptor);
}

// A fence spreads to the whole cluster, and this member may be far behind a majority that would
// judge otherwise. So it judges again after a ReadIndex. With no leader, it stops only itself.
void ForeignClusters::OnDescriptor(const peer::ClusterDescriptor& descriptor) {
  if (!MustStopFor(descriptor)) {
    if (!descriptor.reply())
      SendDescriptor(descriptor.url(), descriptor.met_by_join_name(), /*reply=*/true);
    return;
  }
  if (std::exchange(confirming_, true)) return;
  node_.ReadIndex([this, descriptor](const Status& status) {
    confirming_ = false;
    if (!MustStopFor(descriptor)) return;
    const std::string why = fmt::format(
        "cluster {:x} has stopped serving: it is a duplicate of cluster {:x}, which is working and "
        "has a member at {}. The files are kept, but what was written here is not in that cluster. "
        "To join it, move the data directory away and restart",
        Raw(transport_.cluster()), descriptor.cluster(), Quoted(descriptor.url()));
    if (status.ok()) {
      fenced_ = why;
    } else if (TimeWithoutLeader() > raft_.timing().leaderless_after()) {
      exit_ = {ExitCode::kRefused, "this member has no leader, and as far as it knows, " + why};
    }
  });
}

Duration ForeignClusters::TimeWithoutLeader() const {
  return raft_.now() - had_leader_.value_or(started_);
}

bool ForeignClusters::GivesWayToSuccessor(MemberId survivor) const {
  // A cluster that has removed the survivor has outlived it. A member that is catching up may yet
  // learn of that.
  if (raft_.membership().WasRemoved(survivor)) return false;
  if (!lifecycle_.caught_up() && TimeWithoutLeader() < kCatchUpPatience) return false;
  // If the survivor is still with us, it was only a copy of its directory that was recovered.
  if (survivor == raft_.self() || peers_.Up(survivor) != nullptr) return false;
  const bool works = had_leader_ && TimeWithoutLeader() < raft_.timing().leaderless_after();
  // This member was running before the successor took the survivor's address.
  const auto link = peers_.all().find(survivor);
  const bool here_first =
      link != peers_.all().end() && (link->second.their_clock != 0 || link->second.refused);
  return !works || (raft_.now() - started_ <= kReturning && !here_first);
}

void ForeignClusters::OnRefusal(ClusterId cluster, const peer::Refusal& refusal) {
  if (exit_) return;
  if (refusal.reason() == peer::Refusal::FENCED && cluster == transport_.cluster()) {
    fenced_ = refusal.text();
  } else if (refusal.reason() == peer::Refusal::SUPERSEDED) {
    if (!GivesWayToSuccessor(MemberId{refusal.survivor()})) return;
    exit_ = {ExitCode::kRejoin, fmt::format("this cluster was given up, and cluster {:x} recovered "
                                            "from it. The files are set aside",
                                            Raw(cluster))};
  } else if (refusal.reason() == peer::Refusal::OTHER_CLUSTER) {
    const Membership& membership = raft_.membership();
    // Until a new member's log lists it, it knows only the founders, who may be long gone.
    if (membership.Find(raft_.self()) == nullptr ||
        !membership.IsVoter(transport_.MemberAt(refusal.text())))
      return;
    foreign_urls_.insert(refusal.text());
    if (foreign_urls_.size() < membership.quorum() || raft_.leader() != kNoMember) return;
    exit_ = {ExitCode::kRefused,
             fmt::format("this data directory belongs to cluster {:x}, but most of its peers "
                         "belong to another cluster, {:x}",
                         Raw(transport_.cluster()), Raw(cluster))};
  }
}
}  // namespace holdfast
