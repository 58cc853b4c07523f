#include "core/cluster/profile_publisher.h"

#include <algorithm>

#include "core/cluster/profile.h"
#include "core/peer/peer_urls.h"

namespace holdfast {
namespace {
// Only a self-managed member may change its address. For the others, that is the operator's task.
std::vector<std::string> PeerUrlsToList(const MemberOptions& options, const MemberInfo& listed) {
  if (options.self_managed()) return options.peer_urls;
  std::vector<std::string> urls;
  for (const std::string& old : listed.peer_urls) {
    const auto moved = std::ranges::find_if(
        options.peer_urls, [&](const std::string& own) { return MovedToTls(old, own); });
    const std::string& url = moved == options.peer_urls.end() ? old : *moved;
    if (url == old || std::ranges::count(listed.peer_urls, url) == 0) urls.push_back(url);
  }
  return urls;
}
}  // namespace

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
  } else if (const auto urls = PeerUrlsToList(options_, *listed);
             !std::ranges::is_permutation(listed->peer_urls, urls)) {
    change.set_kind(peer::ConfChange::SET_PEER_URLS);
    change.set_directory(directory_);
    change.mutable_peer_urls()->Assign(urls.begin(), urls.end());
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
