#include "core/cluster/peer_admission.h"

#include <fmt/core.h>

#include "core/auth/secrets.h"
#include "core/base/checksum.h"
#include "core/base/url.h"
#include "core/cluster/duplicate_cluster.h"
#include "core/cluster/profile.h"

namespace holdfast {
namespace {
// Members that have been given up for lost may return, and elect a leader before they hear of it.
// For this long after its start, a member's leader does not show that the cluster has been working.
constexpr Duration kReturning = 3s;
}  // namespace

std::uint64_t ClusterToken(const Context& context) {
  if (context.charter.token() != 0) return context.charter.token();
  // As in etcd, a member that was added by hand need not have been given the token.
  const bool given =
      context.identity.token != MemberOptions().initial_cluster_token ||
      context.options.self_managed() ||
      Membership::Decode(context.charter.founders())->Find(context.self()) != nullptr;
  return given ? Checksum(context.identity.token) : 0;
}

bool PeerAdmission::removed() const {
  return told_removed_ || context_.applied_membership().WasRemoved(context_.self());
}

bool PeerAdmission::Screen(const Envelope& envelope) {
  const peer::PeerMessage& note = envelope.note;
  if (note.has_inquiry()) {
    OnInquiry(note.inquiry());
    return false;
  }
  if (note.has_refusal()) {
    OnRefusal(envelope);
    return false;
  }
  if (envelope.cluster != context_.identity.cluster) {
    if (note.has_ping()) OnForeigner(envelope);
    if (note.has_claim()) OnClaim(note.claim());
    return false;
  }
  if (context_.applied_membership().WasRemoved(envelope.from)) {
    if (note.has_ping()) Refuse(note.ping().url(), envelope.from, peer::Refusal::REMOVED, {});
    return false;
  }
  if (envelope.from == context_.self()) return false;
  if (note.has_ping() && (envelope.to == context_.self() || envelope.to == kNoMember)) {
    context_.post.Learn(envelope.from, note.ping().url(), note.ping().movable());
    foreign_urls_.erase(note.ping().url());
  }
  return envelope.to == context_.self();
}

void PeerAdmission::OnForeigner(const Envelope& envelope) {
  const std::string& url = envelope.note.ping().url();
  context_.log().Fault(fmt::format("refusing {}: it belongs to cluster {:x}, and this is {:x}",
                                   Quoted(url), Raw(envelope.cluster),
                                   Raw(context_.identity.cluster)));
  const bool superseded = Raw(envelope.cluster) == context_.charter.predecessor();
  Refuse(url, envelope.from, superseded ? peer::Refusal::SUPERSEDED : peer::Refusal::OTHER_CLUSTER,
         context_.options.peer_urls.front());
  SendClaim(url, /*met_by_join_name=*/envelope.to == kNoMember, /*reply=*/false);
}

peer::Claim PeerAdmission::OwnClaim(bool met_by_join_name) const {
  const MemberOptions& options = context_.options;
  peer::Claim claim;
  claim.set_cluster(Raw(context_.identity.cluster));
  claim.set_url(options.peer_urls.front());
  claim.set_has_leader(context_.raft.leader() != kNoMember && context_.now - started_ > kReturning);
  claim.set_voters(static_cast<std::uint32_t>(context_.membership().voters()));
  for (const MemberInfo& member : context_.membership().members) {
    if (member.directory != 0)
      claim.mutable_member_urls()->Add(member.peer_urls.begin(), member.peer_urls.end());
  }
  const Membership founders = *Membership::Decode(context_.charter.founders());
  for (const MemberInfo& founder : founders.members)
    claim.add_founder_urls(founder.peer_urls.front());
  claim.set_token(ClusterToken(context_));
  claim.set_founded_at(context_.charter.founded_at());
  for (const ClusterId ancestor : AncestorsOf(context_.charter)) claim.add_ancestors(Raw(ancestor));
  if (options.self_managed()) claim.set_group(Hmac(options.join_token, "group"));
  claim.set_met_by_join_name(met_by_join_name);
  return claim;
}

void PeerAdmission::SendClaim(const std::string& url, bool met_by_join_name, bool reply) {
  if (!caught_up) return;
  peer::PeerMessage note;
  *note.mutable_claim() = OwnClaim(met_by_join_name);
  note.mutable_claim()->set_reply(reply);
  context_.post.SendTo(url, kNoMember, note);
}

void PeerAdmission::OnClaim(const peer::Claim& claim) {
  if (caught_up && IsUsurper(OwnClaim(claim.met_by_join_name()), claim)) {
    fenced_ = fmt::format(
        "cluster {:x} has stopped serving: it stood in the place of cluster {:x}, which is "
        "working, "
        "and has a member at {}. The files are kept, but what was written here is not in that "
        "cluster. To join it, move the data directory away and restart",
        Raw(context_.identity.cluster), claim.cluster(), Quoted(claim.url()));
  } else if (!claim.reply()) {
    SendClaim(claim.url(), claim.met_by_join_name(), /*reply=*/true);
  }
}

bool PeerAdmission::GivesWayToSuccessor(MemberId survivor) const {
  // If the survivor is still with us, it was only a copy of its directory that was recovered.
  if (survivor == context_.self() || links_.Up(survivor) != nullptr) return false;
  const bool works =
      context_.raft.leader() != kNoMember ||
      (had_leader_ != kNever && context_.now - had_leader_ < context_.leaderless_after());
  const auto link = links_.all().find(survivor);
  const bool here_first =
      link != links_.all().end() && (link->second.their_clock != 0 || link->second.refused);
  return !works || (context_.now - started_ <= kReturning && !here_first);
}

void PeerAdmission::Refuse(const std::string& url, MemberId to, peer::Refusal::Reason reason,
                           const std::string& text, std::uint64_t directory) {
  peer::PeerMessage note;
  note.mutable_refusal()->set_reason(reason);
  note.mutable_refusal()->set_text(text);
  note.mutable_refusal()->set_directory(directory);
  note.mutable_refusal()->set_survivor(context_.charter.survivor());
  context_.post.SendTo(url, to, note);
}

void PeerAdmission::OnRefusal(const Envelope& envelope) {
  const peer::Refusal& refusal = envelope.note.refusal();
  if (envelope.to != context_.self()) return;
  if (refusal.reason() == peer::Refusal::REMOVED && envelope.cluster == context_.identity.cluster) {
    told_removed_ = true;
  } else if (refusal.reason() == peer::Refusal::FENCED &&
             envelope.cluster == context_.identity.cluster) {
    fenced_ = refusal.text();
  } else if (refusal.reason() == peer::Refusal::SUPERSEDED) {
    if (!GivesWayToSuccessor(MemberId{refusal.survivor()})) return;
    context_.exit = {ExitCode::kRejoin,
                     fmt::format("this cluster was given up, and cluster {:x} recovered from it",
                                 Raw(envelope.cluster))};
  } else if (refusal.reason() == peer::Refusal::OTHER_CLUSTER) {
    const Membership& membership = context_.membership();
    if (!membership.IsVoter(context_.post.MemberAt(refusal.text()))) return;
    foreign_urls_.insert(refusal.text());
    if (foreign_urls_.size() < membership.quorum() || context_.raft.leader() != kNoMember) return;
    context_.exit = {
        ExitCode::kRefused,
        fmt::format("this data directory belongs to cluster {:x}, but most of its peers "
                    "belong to another cluster, {:x}",
                    Raw(context_.identity.cluster), Raw(envelope.cluster))};
  }
}

Status PeerAdmission::Vet(const peer::Inquiry& inquiry) const {
  const auto refused = [](const char* why) { return Error(Code::kFailedPrecondition, why); };
  const MemberOptions& options = context_.options;
  if (inquiry.seed() != 0 && inquiry.seed() != context_.charter.seed()) {
    return refused(
        "it holds a restored backup, and its peers are in a running cluster: stop and empty them "
        "all first");
  }
  const MemberInfo* listed = FindByUrls(context_.membership(), ToList(inquiry.peer_urls()));
  const bool asks_for_listed_place = !inquiry.join() && inquiry.founders() == 0;
  const bool default_token = inquiry.token() == Checksum(MemberOptions().initial_cluster_token);
  const std::uint64_t token = ClusterToken(context_);
  if (token != 0 && inquiry.token() != token && !(asks_for_listed_place && default_token)) {
    return refused("its peers are in a cluster with a different --initial-cluster-token");
  }
  const bool by_certificate = options.peer_certificates_admit && inquiry.join_proof().empty();
  // The operator has added this one by hand.
  if (!inquiry.join() && listed != nullptr && listed->directory == 0) return {};
  if (!options.join_token.empty()) {
    if (by_certificate || SameSecret(JoinProof(options.join_token, inquiry), inquiry.join_proof()))
      return {};
    return refused("its --join-token is missing or is not the cluster's");
  }
  // With no proof, only a plain-text trial on one machine may grow by itself.
  const bool trial =
      options.self_managed() && OnLoopback(options) && !ParseUrl(options.peer_urls.front())->tls;
  if (!inquiry.join() || options.peer_certificates_admit || trial) return {};
  return refused(
      "the cluster takes joiners only once its members have a --join-token, certificates from "
      "`holdfast cert`, or --peer-cert-allowed-cn or --peer-cert-allowed-hostname");
}

void PeerAdmission::OnInquiry(const peer::Inquiry& inquiry) {
  const std::uint64_t directory = inquiry.directory();
  if (inquiry.peer_urls().empty() || directory == 0) return;
  const std::string& url = inquiry.peer_urls(0);
  const Membership& membership = context_.applied_membership();
  if (const auto it = std::ranges::find(membership.members, directory, &MemberInfo::directory);
      it != membership.members.end()) {
    peer::PeerMessage note;
    peer::Welcome& welcome = *note.mutable_welcome();
    welcome.set_directory(directory);
    welcome.set_cluster(Raw(context_.identity.cluster));
    welcome.set_member(Raw(it->id));
    welcome.set_charter(context_.identity.charter);
    context_.post.SendTo(url, kNoMember, note);
    return;
  }
  if (const Status vetted = Vet(inquiry); !vetted.ok()) {
    context_.log().Warn("refusing " + Quoted(url) + ": " + vetted.error().message);
    return Refuse(url, kNoMember, peer::Refusal::NOT_ADMITTED, vetted.error().message, directory);
  }
  Refuse(url, kNoMember, peer::Refusal::NOT_YET, {}, directory);
  if (admitting_.size() >= kMaxAdmissions || !admitting_.insert(directory).second) return;
  peer::Change change;
  change.set_kind(peer::Change::ADMIT);
  change.set_id(context_.world.RandomId());
  change.set_directory(directory);
  change.set_may_join(inquiry.join());
  *change.mutable_peer_urls() = inquiry.peer_urls();
  *change.mutable_profile() = inquiry.profile();
  proposals_.Add(EntryKind::kMembership, change.SerializeAsString(), nullptr, /*urgent=*/true,
                 [this, directory, url](const Result<Outcome>& outcome) {
                   admitting_.erase(directory);
                   if (outcome.ok() || outcome.error().code != Code::kFailedPrecondition) return;
                   Refuse(url, kNoMember, peer::Refusal::NOT_ADMITTED, outcome.error().ToString(),
                          directory);
                 });
}

void PeerAdmission::Review() {
  const MemberInfo* listed = context_.membership().Find(context_.self());
  const raft::Raft& raft = context_.raft;
  if (raft.leader() != kNoMember) had_leader_ = context_.now;
  // Until it has applied an entry of the current term, its membership may be an old one.
  if (publishing_ || context_.now < next_publication_ || listed == nullptr ||
      raft.leader() == kNoMember || raft.log().MarkAt(context_.applied).term != raft.term()) {
    return;
  }
  const MemberOptions& options = context_.options;
  peer::Change change;
  change.set_id(Raw(context_.self()));
  if (listed->profile != ProfileOf(options)) {
    change.set_kind(peer::Change::SET_PROFILE);
    *change.mutable_profile() = ToMessage(ProfileOf(options));
  } else if (options.self_managed() &&
             !std::ranges::is_permutation(listed->peer_urls, options.peer_urls)) {
    change.set_kind(peer::Change::SET_PEER_URLS);
    change.set_directory(context_.identity.directory);
    change.mutable_peer_urls()->Assign(options.peer_urls.begin(), options.peer_urls.end());
  } else {
    return;
  }
  publishing_ = true;
  proposals_.Add(EntryKind::kMembership, change.SerializeAsString(), nullptr, /*urgent=*/true,
                 [this](const Result<Outcome>& outcome) {
                   publishing_ = false;
                   if (!outcome.ok()) next_publication_ = context_.now + 1s;
                 });
}
}  // namespace holdfast
