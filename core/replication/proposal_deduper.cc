#include "core/replication/proposal_deduper.h"

namespace holdfast {
bool ProposalDeduper::Open(const Sender& sender) {
  if (!raft_.accepting()) return false;
  std::erase_if(records_, [&](const auto& item) {
    return item.second.term != raft_.term() || raft_.membership().Find(item.first) == nullptr;
  });
  const auto known = records_.find(sender.member);
  if (known != records_.end() && known->second.sender.incarnation == sender.incarnation) {
    open_ = &known->second;
    // A message older than the search may hold proposals from before where that began.
    if (sender.applied < open_->sender.applied) return false;
  } else {
    const RaftLog& log = raft_.log();
    if (sender.applied < log.base()) return false;  // It will ask again when it has caught up.
    open_ = &(records_[sender.member] = {raft_.term(), sender, {}});
    for (LogIndex index = sender.applied + 1; index <= log.last_index(); ++index) {
      const Origin& origin = log.At(index).origin;
      if (origin.incarnation == sender.incarnation) open_->taken.insert(origin.number);
    }
  }
  open_->sender.floor = std::max(open_->sender.floor, sender.floor);
  open_->taken.erase(open_->taken.begin(), open_->taken.lower_bound(open_->sender.floor));
  return true;
}

void ProposalDeduper::Take(std::uint64_t number, EntryKind kind, SharedBytes data) {
  if (number < open_->sender.floor || !open_->taken.insert(number).second) return;
  const Origin origin{open_->sender.incarnation, number};
  if (!append_(open_->sender.member, origin, kind, std::move(data))) open_->taken.erase(number);
}

void ProposalDeduper::OnForward(MemberId from, peer::ForwardedProposals& forward) {
  if (Term(forward.term()) != raft_.term()) return;
  if (!Open({from, forward.incarnation(), LogIndex(forward.applied()), forward.floor()})) return;
  for (peer::ForwardedProposals::Proposal& proposal : *forward.mutable_proposals()) {
    if (proposal.entry_kind() > static_cast<std::uint32_t>(EntryKind::kMembership)) continue;
    Take(proposal.number(), static_cast<EntryKind>(proposal.entry_kind()),
         SharedBytes(std::move(*proposal.mutable_data())));
  }
}
}  // namespace holdfast
