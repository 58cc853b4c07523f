#include "core/cluster/peer_admission.h"

#include <fmt/core.h>

#include "core/auth/secrets.h"
#include "core/base/checksum.h"
#include "core/base/url.h"
#include "core/cluster/profile.h"

namespace holdfast {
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
  } else if (refusal.reason() == peer::Refusal::SUPERSEDED) {
    // If the survivor is still with us, it was only a copy of its directory that was recovered.
    const MemberId survivor{refusal.survivor()};
    if (survivor == context_.self() || links_.Up(survivor) != nullptr) return;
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
  if (inquiry.founders() != 0 && inquiry.token() != Checksum(context_.identity.token)) {
    return refused("its peers are in a cluster with a different --initial-cluster-token");
  }
  if (!inquiry.join()) return {};
  if (!options.join_token.empty()) {
    const bool right = SameSecret(JoinProof(options.join_token, inquiry), inquiry.join_proof());
    if (right || (options.peers_verified && inquiry.join_proof().empty())) return {};
    return refused("its --join-token is missing or is not the cluster's");
  }
  // Without either kind of proof, only a trial on one machine may grow by itself.
  const Result<Url> own = ParseUrl(options.peer_urls.front());
  const bool local =
      own.ok() && (own->host.starts_with("127.") || own->host == "localhost" || own->host == "::1");
  if (options.peers_verified || (local && options.self_managed())) return {};
  return refused(
      "the cluster takes joiners only once its members have a --join-token, or peer certificates");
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
