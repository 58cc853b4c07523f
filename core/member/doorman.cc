#include "core/member/doorman.h"

#include <fmt/core.h>

#include "core/base/checksum.h"
#include "core/member/profile.h"

namespace holdfast {
bool Doorman::removed() const {
  return told_removed_ || context_.applied_membership().WasRemoved(context_.self());
}

bool Doorman::Screen(const Letter& letter) {
  const peer::Note& note = letter.note;
  if (note.has_inquiry()) {
    OnInquiry(note.inquiry());
    return false;
  }
  if (note.has_refusal()) {
    OnRefusal(letter);
    return false;
  }
  if (letter.cluster != context_.identity.cluster) {
    if (!note.has_ping()) return false;
    context_.log().Fault(fmt::format("refusing {}: it belongs to cluster {:x}, and this is {:x}",
                                     Quoted(note.ping().url()), Raw(letter.cluster),
                                     Raw(context_.identity.cluster)));
    Refuse(note.ping().url(), letter.from, peer::Refusal::OTHER_CLUSTER,
           context_.options.peer_urls.front());
    return false;
  }
  if (context_.applied_membership().WasRemoved(letter.from)) {
    if (note.has_ping()) Refuse(note.ping().url(), letter.from, peer::Refusal::REMOVED, {});
    return false;
  }
  if (letter.to != context_.self() || letter.from == context_.self()) return false;
  if (note.has_ping()) {
    context_.post.Learn(letter.from, note.ping().url());
    foreign_urls_.erase(note.ping().url());
  }
  return true;
}

void Doorman::Refuse(const std::string& url, MemberId to, peer::Refusal::Reason reason,
                     const std::string& text, std::uint64_t directory) {
  peer::Note note;
  note.mutable_refusal()->set_reason(reason);
  note.mutable_refusal()->set_text(text);
  note.mutable_refusal()->set_directory(directory);
  context_.post.SendTo(url, to, note);
}

void Doorman::OnRefusal(const Letter& letter) {
  const peer::Refusal& refusal = letter.note.refusal();
  if (letter.to != context_.self()) return;
  if (refusal.reason() == peer::Refusal::REMOVED && letter.cluster == context_.identity.cluster) {
    told_removed_ = true;
  } else if (refusal.reason() == peer::Refusal::OTHER_CLUSTER) {
    const Membership& membership = context_.membership();
    if (!membership.IsVoter(context_.post.MemberAt(refusal.text()))) return;
    foreign_urls_.insert(refusal.text());
    if (foreign_urls_.size() < membership.quorum() || context_.raft.leader() != kNoMember) return;
    context_.exit = {
        ExitCode::kRefused,
        fmt::format("this data directory belongs to cluster {:x}, but most of its peers "
                    "belong to another cluster, {:x}",
                    Raw(context_.identity.cluster), Raw(letter.cluster))};
  }
}

void Doorman::OnInquiry(const peer::Inquiry& inquiry) {
  const std::uint64_t directory = inquiry.directory();
  if (inquiry.peer_urls().empty() || directory == 0) return;
  const std::string url = inquiry.peer_urls(0);
  const Membership& membership = context_.applied_membership();
  if (const auto it = std::ranges::find(membership.members, directory, &MemberInfo::directory);
      it != membership.members.end()) {
    peer::Note note;
    peer::Welcome& welcome = *note.mutable_welcome();
    welcome.set_directory(directory);
    welcome.set_cluster(Raw(context_.identity.cluster));
    welcome.set_member(Raw(it->id));
    welcome.set_founders(context_.identity.founders);
    context_.post.SendTo(url, kNoMember, note);
    return;
  }
  const MemberInfo* listed = FindByUrls(membership, ToList(inquiry.peer_urls()));
  const bool replaces = listed != nullptr && listed->directory != 0;
  if (replaces && inquiry.founders() != 0 && inquiry.token() != Checksum(context_.identity.token)) {
    Refuse(url, kNoMember, peer::Refusal::NOT_ADMITTED,
           "its peers are in a cluster with a different --initial-cluster-token", directory);
    return;
  }
  if (admitting_.size() >= kMaxAdmissions || !admitting_.insert(directory).second) return;
  peer::Change change;
  change.set_kind(peer::Change::ADMIT);
  change.set_id(context_.world.RandomId());
  change.set_directory(directory);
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

void Doorman::Review() {
  const MemberInfo* listed = context_.membership().Find(context_.self());
  const raft::Raft& raft = context_.raft;
  // Until it has applied an entry of the current term, its membership may be an old one.
  if (publishing_ || listed == nullptr || listed->profile == ProfileOf(context_.options) ||
      raft.leader() == kNoMember || raft.log().MarkAt(context_.applied).term != raft.term()) {
    return;
  }
  publishing_ = true;
  peer::Change change;
  change.set_kind(peer::Change::SET_PROFILE);
  change.set_id(Raw(context_.self()));
  *change.mutable_profile() = ToMessage(ProfileOf(context_.options));
  proposals_.Add(EntryKind::kMembership, change.SerializeAsString(), nullptr, /*urgent=*/true,
                 [this](const Result<Outcome>& /*outcome*/) { publishing_ = false; });
}
}  // namespace holdfast
