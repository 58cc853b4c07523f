#include "core/cluster/profile_publisher.h"

#include <algorithm>

#include "core/cluster/profile.h"

namespace holdfast {
void ProfilePublisher::Tick() {
  const raft::Raft& raft = node_.raft();
  const MemberInfo* listed = raft.membership().Find(raft.self());
  // Until it has applied an entry of the current term, its membership may be an old one.
  if (raft.now() < next_attempt_ || listed == nullptr || raft.leader() == kNoMember ||
      raft.log().IdAt(raft.applied()).term != raft.term())
    return;
  peer::ConfChange change;
  change.set_id(Raw(raft.self()));
  if (listed->profile != ProfileOf(options_)) {
    change.set_kind(peer::ConfChange::SET_PROFILE);
    *change.mutable_profile() = ToMessage(ProfileOf(options_));
  } else if (options_.self_managed() &&
             !std::ranges::is_permutation(listed->peer_urls, options_.peer_urls)) {
    change.set_kind(peer::ConfChange::SET_PEER_URLS);
    change.set_directory(directory_);
    change.mutable_peer_urls()->Assign(options_.peer_urls.begin(), options_.peer_urls.end());
  } else {
    return;
  }
  next_attempt_ = kNever;
  node_.Propose(EntryKind::kMembership, change.SerializeAsString(), nullptr, /*urgent=*/true,
                [this](const Result<Outcome>& outcome) {
                  next_attempt_ = node_.raft().now() + (outcome.ok() ? 0s : 1s);
                });
}
}  // namespace holdfast
