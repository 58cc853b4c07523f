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
  Keep(reporters_[self_].checkpoints.at(scrub ? 1 : 0), index, digests);
  next_report_ = {};
}

void CorruptionChecker::OnReport(MemberId from, const peer::DigestReport& report) {
  Reporter& reporter = reporters_[from];
  if (reporter.epoch != report.epoch()) reporter = {report.epoch(), report.version(), {}, {}};
  reporter.copied_from = MemberId{report.copied_from()};
  for (const peer::DigestReport::Checkpoint& checkpoint : report.checkpoints()) {
    Digests digests{};
    if (checkpoint.digests_size() < std::ssize(digests)) continue;
    std::copy_n(checkpoint.digests().begin(), digests.size(), digests.begin());
    Keep(reporter.checkpoints.at(checkpoint.scrub() ? 1 : 0), LogIndex(checkpoint.index()),
         digests);
  }
}

void CorruptionChecker::Retract() {
  ++epoch_;
  reporters_[self_].checkpoints = {};
  next_report_ = {};
}

peer::PeerMessage CorruptionChecker::OwnReport(MemberId copied_from) {
  peer::PeerMessage message;
  peer::DigestReport& report = *message.mutable_digest_report();
  report.set_epoch(epoch_);
  report.set_version(std::string(kVersion));
  report.set_copied_from(Raw(copied_from));
  for (const bool scrub : {false, true}) {
    const Checkpoints& own = reporters_[self_].checkpoints.at(scrub ? 1 : 0);
    auto it = own.rbegin();
    for (std::size_t sent = 0; sent < kSent && it != own.rend(); ++sent, ++it) {
      peer::DigestReport::Checkpoint& checkpoint = *report.add_checkpoints();
      checkpoint.set_index(Raw(it->first));
      checkpoint.set_scrub(scrub);
      checkpoint.mutable_digests()->Assign(it->second.begin(), it->second.end());
    }
  }
  return message;
}

std::vector<CorruptionChecker::Entry> CorruptionChecker::Newest(const Membership& membership,
                                                                bool scrub, Digests& own) const {
  const Checkpoints& mine = reporters_.at(self_).checkpoints.at(scrub ? 1 : 0);
  std::vector<Entry> best;
  // The others' reports of the very newest may still be on their way, so it looks at the last few.
  // One with a disagreement comes first, and then the one with most reports.
  std::pair<bool, std::size_t> best_rank;
  auto it = mine.rbegin();
  for (std::size_t tried = 0; tried < kSent && it != mine.rend(); ++tried, ++it) {
    std::vector<Entry> entries;
    bool differ = false;
    for (const auto& [id, reporter] : reporters_) {
      const Checkpoints& theirs = reporter.checkpoints.at(scrub ? 1 : 0);
      const auto found = theirs.find(it->first);
      if (found == theirs.end() || !membership.IsVoter(id)) continue;
      entries.push_back({id, &reporter, found->second});
      differ |= found->second != it->second;
    }
    if (const std::pair rank(differ, entries.size()); rank > best_rank) {
      best_rank = rank;
      best = std::move(entries);
      own = it->second;
    }
  }
  return best;
}

void CorruptionChecker::Compare(const View& view, bool scrub, Verdict& verdict) {
  const Membership& membership = view.membership;
  Digests own{};
  std::vector<Entry> entries = Newest(membership, scrub, own);
  const auto like = [&](const Digests& digests) {
    return static_cast<std::size_t>(std::ranges::count(entries, digests, &Entry::digests));
  };
  const bool unanimous = like(own) == membership.voters();
  // A copy has no say in who is right, but that it differs must not go unnoticed.
  const bool differ = like(own) < entries.size();
  std::erase_if(entries, [](const Entry& s) { return s.reporter->copied_from != kNoMember; });
  const bool confirmed = std::ranges::any_of(
      entries, [&](const Entry& s) { return s.member != view.copied_from && s.digests == own; });
  verdict.copy_confirmed |= (unanimous || confirmed) && view.copied_from != kNoMember;

  const auto winner = std::ranges::find_if(
      entries, [&](const Entry& s) { return like(s.digests) >= membership.quorum(); });
  if (winner == entries.end()) {
    verdict.split |= differ;
    return;
  }
  // Between versions, a difference may be a bug in either, and must not be copied over the other.
  const bool one_version =
      std::ranges::all_of(entries, [](const Entry& s) { return s.reporter->version == kVersion; });
  const bool dissent = like(winner->digests) < entries.size();
  verdict.split |= dissent && !one_version;
  verdict.agreed |= !dissent && !scrub;
  if (winner->digests == own || !one_version) return;
  std::string tables;
  for (std::size_t table = 0; table < own.size(); ++table) {
    if (own[table] != winner->digests[table])
      tables += (tables.empty() ? "" : ", ") + std::string(kTableNames[table]);
  }
  verdict.corrupt =
      (scrub ? "a scrub found that its " : "its ") + tables + " differ from the majority's";
  verdict.sound.clear();
  for (const Entry& entry : entries) {
    if (entry.digests == winner->digests) verdict.sound.push_back(entry.member);
  }
}

CorruptionChecker::Verdict CorruptionChecker::Tick(const View& view) {
  std::erase_if(reporters_, [&](const auto& item) {
    return view.membership.Find(item.first) == nullptr && item.first != self_;
  });
  Reporter& self = reporters_[self_];
  self.version = kVersion;
  self.copied_from = view.copied_from;
  Verdict verdict;
  Compare(view, /*scrub=*/false, verdict);
  Compare(view, /*scrub=*/true, verdict);
  verdict.agreed &= !verdict.split;
  split_since_ = verdict.split ? std::min(split_since_, view.now) : kNever;
  verdict.split = verdict.split && view.now - split_since_ >= kSplitAfter;
  if (view.now >= next_report_ || verdict.copy_confirmed) {
    next_report_ = view.now + kRepeatInterval;
    verdict.report = OwnReport(verdict.copy_confirmed ? kNoMember : view.copied_from);
  }
  return verdict;
}

void CorruptionChecker::Describe(holdfastpb::DescribeResponse& out) const {
  const auto self = reporters_.find(self_);
  if (self == reporters_.end()) return;
  const Checkpoints& own = self->second.checkpoints[0];
  // Digests are easiest to compare at one index, so it looks for the one that most members have.
  LogIndex common;
  std::ptrdiff_t most = 0;
  for (const auto& checkpoint : own) {
    const std::ptrdiff_t holders = std::ranges::count_if(reporters_, [&](const auto& item) {
      return item.second.checkpoints[0].contains(checkpoint.first) &&
             std::ranges::any_of(out.members(), [&](const holdfastpb::MemberView& view) {
               return MemberId{view.id()} == item.first && view.reachable();
             });
    });
    if (holders >= most) std::tie(most, common) = std::pair(holders, checkpoint.first);
  }
  for (holdfastpb::MemberView& view : *out.mutable_members()) {
    const auto reporter = reporters_.find(MemberId{view.id()});
    if (!view.reachable() || reporter == reporters_.end()) continue;
    const Checkpoints& theirs = reporter->second.checkpoints[0];
    const auto found = theirs.find(common);
    if (found == theirs.end()) continue;
    std::string bytes;
    for (const std::uint64_t table : found->second) AppendFixed(bytes, table);
    view.set_digest(fmt::format("{:016x}", Checksum(bytes)));
    out.set_digest_index(Raw(common));
  }
}
}  // namespace holdfast
