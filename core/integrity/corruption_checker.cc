#include "core/integrity/corruption_checker.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/node.pb.h"
#include "core/base/bytes.h"
#include "core/base/checksum.h"
#include "core/base/version.h"

namespace holdfast {
namespace {
constexpr Duration kRepeatInterval = 1s;
constexpr Duration kSplitAfter = 3s;  // Time for a slower voter to break the tie.
constexpr std::size_t kSent = 4;
}  // namespace

void CorruptionChecker::Keep(Checkpoints& checkpoints, LogIndex index, const Digests& digests) {
  checkpoints[index] = digests;
  if (checkpoints.size() > kKept) checkpoints.erase(checkpoints.begin());
}

void CorruptionChecker::Record(LogIndex index, bool scrub, const Digests& digests) {
  Keep(witnesses_[context_.self()].checkpoints.at(scrub ? 1 : 0), index, digests);
  next_testimony_ = {};
}

void CorruptionChecker::OnTestimony(MemberId from, const peer::Testimony& testimony) {
  if (context_.membership().Find(from) == nullptr) return;
  Witness& witness = witnesses_[from];
  if (witness.epoch != testimony.epoch())
    witness = {testimony.epoch(), testimony.version(), {}, {}};
  witness.copied_from = MemberId{testimony.copied_from()};
  for (const peer::Testimony::Checkpoint& checkpoint : testimony.checkpoints()) {
    Digests digests{};
    if (checkpoint.digests_size() < std::ssize(digests)) continue;
    std::copy_n(checkpoint.digests().begin(), digests.size(), digests.begin());
    Keep(witness.checkpoints.at(checkpoint.scrub() ? 1 : 0), LogIndex(checkpoint.index()), digests);
  }
}

void CorruptionChecker::Recant() {
  ++epoch_;
  witnesses_[context_.self()].checkpoints = {};
  next_testimony_ = {};
}

void CorruptionChecker::Testify() {
  next_testimony_ = context_.now + kRepeatInterval;
  peer::PeerMessage note;
  peer::Testimony& testimony = *note.mutable_testimony();
  testimony.set_epoch(epoch_);
  testimony.set_version(std::string(kVersion));
  testimony.set_copied_from(Raw(context_.copied_from));
  for (const bool scrub : {false, true}) {
    const Checkpoints& own = witnesses_[context_.self()].checkpoints.at(scrub ? 1 : 0);
    auto it = own.rbegin();
    for (std::size_t sent = 0; sent < kSent && it != own.rend(); ++sent, ++it) {
      peer::Testimony::Checkpoint& checkpoint = *testimony.add_checkpoints();
      checkpoint.set_index(Raw(it->first));
      checkpoint.set_scrub(scrub);
      checkpoint.mutable_digests()->Assign(it->second.begin(), it->second.end());
    }
  }
  for (const MemberInfo& member : context_.membership().members) {
    if (member.id != context_.self()) context_.post.Send(member.id, note);
  }
}

std::vector<CorruptionChecker::Statement> CorruptionChecker::Newest(bool scrub,
                                                                    Digests& own) const {
  const Membership& membership = context_.applied_membership();
  const Checkpoints& mine = witnesses_.at(context_.self()).checkpoints.at(scrub ? 1 : 0);
  std::vector<Statement> best;
  // The others' word on the very newest may still be on its way, so it looks at the last few. One
  // with a disagreement comes first, and then the one with most statements.
  std::pair<bool, std::size_t> best_rank;
  auto it = mine.rbegin();
  for (std::size_t tried = 0; tried < kSent && it != mine.rend(); ++tried, ++it) {
    std::vector<Statement> statements;
    bool differ = false;
    for (const auto& [id, witness] : witnesses_) {
      const Checkpoints& theirs = witness.checkpoints.at(scrub ? 1 : 0);
      const auto found = theirs.find(it->first);
      if (found == theirs.end() || !membership.IsVoter(id)) continue;
      statements.push_back({id, &witness, found->second});
      differ |= found->second != it->second;
    }
    if (const std::pair rank(differ, statements.size()); rank > best_rank) {
      best_rank = rank;
      best = std::move(statements);
      own = it->second;
    }
  }
  return best;
}

void CorruptionChecker::Judge(bool scrub, Verdict& verdict) {
  const Membership& membership = context_.applied_membership();
  Digests own{};
  std::vector<Statement> statements = Newest(scrub, own);
  const auto like = [&](const Digests& digests) {
    return static_cast<std::size_t>(std::ranges::count(statements, digests, &Statement::digests));
  };
  const bool unanimous = like(own) == membership.voters();
  // A copy has no say in who is right, but that it differs must not go unnoticed.
  const bool differ = like(own) < statements.size();
  std::erase_if(statements, [](const Statement& s) { return s.witness->copied_from != kNoMember; });
  const bool seconded = std::ranges::any_of(statements, [&](const Statement& s) {
    return s.member != context_.copied_from && s.digests == own;
  });
  if ((unanimous || seconded) && std::exchange(context_.copied_from, kNoMember) != kNoMember)
    next_testimony_ = {};

  const auto winner = std::ranges::find_if(
      statements, [&](const Statement& s) { return like(s.digests) >= membership.quorum(); });
  if (winner == statements.end()) {
    verdict.split |= differ;
    return;
  }
  // Between versions, a difference may be a bug in either, and must not be copied over the other.
  const bool one_version = std::ranges::all_of(
      statements, [](const Statement& s) { return s.witness->version == kVersion; });
  const bool dissent = like(winner->digests) < statements.size();
  verdict.split |= dissent && !one_version;
  verdict.agreed |= !dissent && !scrub;
  if (winner->digests == own || !one_version) return;
  std::string tables;
  for (std::size_t table = 0; table < own.size(); ++table) {
    if (own[table] != winner->digests[table])
      tables += (tables.empty() ? "" : ", ") + std::string(kTableNames[table]);
  }
  verdict.odd =
      (scrub ? "a scrub found that its " : "its ") + tables + " differ from the majority's";
  verdict.sound.clear();
  for (const Statement& statement : statements) {
    if (statement.digests == winner->digests) verdict.sound.push_back(statement.member);
  }
}

CorruptionChecker::Verdict CorruptionChecker::Review() {
  std::erase_if(witnesses_, [&](const auto& item) {
    return context_.membership().Find(item.first) == nullptr && item.first != context_.self();
  });
  Witness& self = witnesses_[context_.self()];
  self.version = kVersion;
  self.copied_from = context_.copied_from;
  Verdict verdict;
  Judge(/*scrub=*/false, verdict);
  Judge(/*scrub=*/true, verdict);
  verdict.agreed &= !verdict.split;
  split_since_ = verdict.split ? std::min(split_since_, context_.now) : kNever;
  verdict.split = verdict.split && context_.now - split_since_ >= kSplitAfter;
  if (context_.now >= next_testimony_) Testify();
  return verdict;
}

void CorruptionChecker::Describe(holdfastpb::DescribeResponse& out) const {
  const auto self = witnesses_.find(context_.self());
  if (self == witnesses_.end()) return;
  const Checkpoints& own = self->second.checkpoints[0];
  // Digests are easiest to compare at one index, so it looks for the one that most members have.
  LogIndex common;
  std::ptrdiff_t most = 0;
  for (const auto& checkpoint : own) {
    const std::ptrdiff_t holders = std::ranges::count_if(witnesses_, [&](const auto& item) {
      return item.second.checkpoints[0].contains(checkpoint.first) &&
             std::ranges::any_of(out.members(), [&](const holdfastpb::MemberView& view) {
               return MemberId{view.id()} == item.first && view.reachable();
             });
    });
    if (holders >= most) std::tie(most, common) = std::pair(holders, checkpoint.first);
  }
  for (holdfastpb::MemberView& view : *out.mutable_members()) {
    const auto witness = witnesses_.find(MemberId{view.id()});
    if (!view.reachable() || witness == witnesses_.end()) continue;
    const Checkpoints& theirs = witness->second.checkpoints[0];
    const auto found = theirs.find(common);
    if (found == theirs.end()) continue;
    std::string bytes;
    for (const std::uint64_t table : found->second) AppendFixed(bytes, table);
    view.set_digest(fmt::format("{:016x}", Checksum(bytes)));
    out.set_digest_index(Raw(common));
  }
}
}  // namespace holdfast
