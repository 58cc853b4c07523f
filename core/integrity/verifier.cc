#include "core/integrity/verifier.h"

#include <algorithm>
#include <numeric>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/integrity/scrubber.h"

namespace holdfast {
Status Verifier::Begin(const CallPtr& call) {
  if (run_) return errors::kTooManyRequests.Because("a verification is under way");
  if (context_.corrupt) return errors::kUnhealthy.Because("this member is repairing its state");
  if (context_.applied_membership().feature_level < kScrubLevel) {
    return errors::kNotCapable.Because("verifying needs feature level 2");
  }
  Run& run = run_.emplace(Run{});
  run.call = call;
  run.id = context_.world.RandomId();
  run.began = context_.now;
  proposals_.Add(EntryKind::kEmpty, ScrubOrder{context_.self(), run.id}.Encode(), call,
                 /*urgent=*/true, [this, call, id = run.id](const Result<Outcome>& outcome) {
                   if (!outcome.ok()) return call->Finish(outcome.error());
                   if (run_ && run_->id == id) run_->index = context_.applied;
                 });
  return {};
}

void Verifier::OnReport(MemberId from, const peer::ScrubReport& report) {
  if (!run_ || run_->lists || report.verification() != run_->id) return;
  if (report.buckets_size() != Scrubber::kBuckets) {
    return run_->call->Finish(
        errors::kTooManyRequests.Because("a verification at another member has taken over"));
  }
  run_->reports[from] = report;
  // The others have as much to read as this member had.
  run_->deadline = context_.now + 4 * (context_.now - run_->began) + context_.patience();
}

void Verifier::OnRows(MemberId from, const peer::RowList& rows) {
  if (run_ && run_->lists && rows.verification() == run_->id) (*run_->lists)[from] = rows;
}

void Verifier::AskForRows(Run& run) {
  peer::PeerMessage note;
  peer::RowsWanted& wanted = *note.mutable_rows_wanted();
  wanted.set_verification(run.id);
  const peer::ScrubReport& first = run.reports.begin()->second;
  for (int bucket = 0; bucket < first.buckets_size() && wanted.buckets_size() < int{kMaxBuckets};
       ++bucket) {
    if (std::ranges::any_of(run.reports, [&](const auto& item) {
          return item.second.buckets(bucket) != first.buckets(bucket);
        })) {
      wanted.add_buckets(static_cast<std::uint32_t>(bucket));
    }
  }
  for (const auto& [id, report] : run.reports) context_.post.Send(id, note);
  run.lists.emplace();
  run.deadline = wanted.buckets().empty()
                     ? context_.now
                     : context_.now + 4 * (context_.now - run.began) + context_.patience();
}

void Verifier::Answer(const Run& run) const {
  holdfastpb::VerifyResponse response;
  response.mutable_header()->set_cluster_id(Raw(context_.identity.cluster));
  response.mutable_header()->set_member_id(Raw(context_.self()));
  response.set_index(Raw(run.index.value_or(LogIndex())));
  const auto name_of = [&](MemberId id) {
    const MemberInfo* member = context_.membership().Find(id);
    return member != nullptr ? member->profile.name : context_.NameOf(id);
  };
  std::set<std::uint64_t> digests;
  for (const MemberInfo& member : context_.membership().members) {
    holdfastpb::VerifyResponse::Replica& replica = *response.add_replicas();
    replica.set_id(Raw(member.id));
    replica.set_name(member.profile.name);
    const auto report = run.reports.find(member.id);
    if (report == run.reports.end()) continue;
    replica.set_answered(true);
    replica.set_rows(report->second.rows());
    replica.set_digest(std::accumulate(report->second.buckets().begin(),
                                       report->second.buckets().end(), std::uint64_t{0}));
    digests.insert(replica.digest());
  }
  response.set_equal(digests.size() == 1);

  // For each name, the sum of its rows on each member. A list that was cut short proves nothing.
  std::map<std::pair<std::uint32_t, std::string>, std::map<MemberId, std::uint64_t>> sums;
  std::vector<MemberId> listed;
  for (const auto& [id, list] : run.lists.value_or(std::map<MemberId, peer::RowList>())) {
    if (list.cut_short()) continue;
    listed.push_back(id);
    for (const peer::RowList::Row& row : list.rows())
      sums[{row.table(), row.name()}][id] += row.hash();
  }
  for (auto& [row, by_member] : sums) {
    std::map<std::uint64_t, std::size_t> counts;
    for (const MemberId id : listed) ++counts[by_member[id]];
    if (counts.size() == 1 || row.first >= kTableNames.size()) continue;
    if (response.differences_size() == kMaxDifferences) break;
    const auto commonest =
        std::ranges::max_element(counts, {}, [](const auto& item) { return item.second; });
    holdfastpb::VerifyResponse::Difference& difference = *response.add_differences();
    difference.set_table(std::string(kTableNames.at(row.first)));
    difference.set_name(row.second);
    for (const MemberId id : listed) {
      if (by_member[id] != commonest->first || commonest->second == 1)
        difference.add_members(name_of(id));
    }
  }
  run.call->Reply(response.SerializeAsString());
}

void Verifier::Review() {
  if (run_ && run_->call->done()) run_.reset();
  if (!run_) return;
  Run& run = *run_;
  if (!run.lists) {
    const bool all =
        std::ranges::all_of(context_.membership().members, [&](const MemberInfo& member) {
          return run.reports.contains(member.id) ||
                 (member.id != context_.self() && links_.Up(member.id) == nullptr);
        });
    if (run.reports.empty() || (!all && context_.now < run.deadline)) return;
    AskForRows(run);
  }
  if (run.lists && run.lists->size() < run.reports.size() && context_.now < run.deadline) return;
  Answer(run);
  run_.reset();
}
}  // namespace holdfast
