#include "tests/sim/checks/invariants.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/checksum.h"

namespace holdfast::sim {
namespace {
const char* ByPlace(const raft::Raft& raft, const char* among_few, const char* among_many,
                    const char* at_learner) {
  if (!raft.membership().IsVoter(raft.self())) return at_learner;
  return raft.membership().quorum() > 2 ? among_many : among_few;
}
}  // namespace

void Invariants::CheckLeader(const Host& host, const raft::Raft& raft) {
  const RaftLog& log = raft.log();
  if (log.membership_index() > seen_.commit_index)
    seen_.proposed.try_emplace({log.membership_index(), raft.term()}, log.membership());
  const auto [known, fresh] = seen_.leaders.try_emplace(raft.term(), &host);
  if (known->second != &host) {
    scheduler_.Violation(fmt::format("term {} has two leaders", Raw(raft.term())));
  }
  if (!fresh) return;
  for (auto it = seen_.committed.upper_bound(log.base()); it != seen_.committed.end(); ++it) {
    if (it->second.seen_in < raft.term() && !log.Holds({it->second.term, it->first})) {
      scheduler_.Violation(fmt::format("a committed entry is lost: {} leads without entry {}",
                                       host.options.name, Raw(it->first)));
    }
  }
}

void Invariants::CountShortcuts(const raft::Raft& raft, Checked& checked) {
  if (std::exchange(checked.early_commits, raft.early_commits()) < raft.early_commits()) {
    scheduler_.Count(ByPlace(raft, "early commit", "early commit among over three voters",
                             "early commit at a learner"));
  }
  if (std::exchange(checked.quorum_reads, raft.quorum_reads()) < raft.quorum_reads()) {
    scheduler_.Count(ByPlace(raft, "quorum read", "quorum read among over three voters",
                             "quorum read at a learner"));
  }
}

void Invariants::CheckCommitted(const Host& host, const Host::View& member) {
  const RaftLog& log = member.raft.log();
  Checked& checked = checked_[&host];
  if (checked.incarnation != member.incarnation) checked = {member.incarnation, {}};
  CountShortcuts(member.raft, checked);
  for (checked.index = std::max(checked.index, log.base());
       checked.index < member.raft.committed();) {
    const LogEntry& entry = log.At(++checked.index);
    const Committed ours{entry.term, Checksum(entry.data.view()), member.raft.term()};
    const Committed first =
        seen_.committed.try_emplace(seen_.committed.end(), entry.index, ours)->second;
    if (first.term != ours.term || first.checksum != ours.checksum) {
      scheduler_.Violation(fmt::format("a committed entry is lost: {} commits another entry {}",
                                       host.options.name, Raw(entry.index)));
    }
    if (entry.clock < log.ClockAt(entry.index - 1)) {
      scheduler_.Violation("the replicated clock went back");
    }
  }
}

void Invariants::NoteMembership(const Membership& membership) {
  if (membership == seen_.membership) return;
  for (const MemberInfo& member : seen_.membership.members) {
    if (!member.learner) seen_.voter_until[member.id] = scheduler_.now();
  }
  for (const MemberInfo& member : membership.members) {
    if (!member.learner) seen_.voter_until[member.id] = kNever;
  }
  if (!seen_.membership.members.empty()) {
    if (membership.feature_level < seen_.membership.feature_level)
      scheduler_.Violation("the feature level fell");
    if (membership.feature_level > seen_.membership.feature_level)
      scheduler_.Count("feature level raised");
    if (membership.voters() > seen_.membership.voters()) scheduler_.Count("voter added");
    if (membership.removed != seen_.membership.removed) {
      scheduler_.Count("member removed");
    } else if (membership.voters() < seen_.membership.voters()) {
      scheduler_.Count("voter demoted");
    }
  }
  seen_.membership = membership;
}

void Invariants::FollowCommits(const raft::Raft& raft) {
  const RaftLog& log = raft.log();
  if (seen_.membership.members.empty()) NoteMembership(log.MembershipAt(log.base()));
  if (raft.committed() <= seen_.commit_index) return;
  if (log.base() > seen_.commit_index) NoteMembership(log.MembershipAt(log.base()));
  for (LogIndex index = std::max(seen_.commit_index, log.base()); index < raft.committed();) {
    if (log.At(++index).kind == EntryKind::kMembership) NoteMembership(log.MembershipAt(index));
  }
  seen_.commit_index = raft.committed();
  std::erase_if(seen_.proposed,
                [&](const auto& item) { return item.first.first <= seen_.commit_index; });
  const Instant previous = std::exchange(seen_.last_commit, scheduler_.now());
  if (scheduler_.now() - previous > 500ms) seen_.stalls.push_back({previous, scheduler_.now()});
}

void Invariants::Check(Host& host) {
  const std::optional<Host::View> member = host.view();
  if (!member) return;
  if (seen_.cluster == ClusterId{} && !others_.contains(member->cluster)) {
    seen_.cluster = member->cluster;
    seen_.last_commit = scheduler_.now();
  }
  if (member->cluster != seen_.cluster) {
    others_.insert(member->cluster);
    return;
  }
  if (!member->raft.has_lost_entries()) seen_.had_state.insert(member->id);
  if (member->raft.leading() != nullptr) CheckLeader(host, member->raft);
  CheckCommitted(host, *member);
  FollowCommits(member->raft);
  if (seen_.membership.Find(member->id) != nullptr &&
      seen_.membership.feature_level > host.options.max_feature_level) {
    scheduler_.Violation("the feature level rose beyond that of " + host.options.name);
  }
  if (!compare_digests || host.store().keys->deleting()) return;
  const std::uint64_t digest = host.store().digest();
  if (seen_.digests.try_emplace(Raw(member->applied), digest).first->second != digest) {
    scheduler_.Violation(fmt::format("{} has a different state at index {}", host.options.name,
                                     Raw(member->applied)));
  }
}

void Invariants::Forget() {
  others_.insert(seen_.cluster);
  seen_ = {};
}

std::vector<const Membership*> Invariants::PossibleMemberships() const {
  std::vector<const Membership*> possible = {&seen_.membership};
  for (const auto& [entry, membership] : seen_.proposed) possible.push_back(&membership);
  return possible;
}

bool Invariants::VotedSince(MemberId id, Instant since) const {
  const auto found = seen_.voter_until.find(id);
  return found != seen_.voter_until.end() && found->second >= since;
}
}  // namespace holdfast::sim
