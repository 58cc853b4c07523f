#include "core/integrity/verifier.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/integrity/scrubber.h"

namespace holdfast {
Status Verifier::Begin(const CallPtr& call) {
  if (run_) return errors::kTooManyRequests.Because("a verification is under way");
  if (node_.corrupt()) return errors::kUnhealthy.Because("this member is repairing its state");
  Run& run = run_.emplace(Run{});
  run.call = call;
  run.id = env_.RandomId();
  run.began = raft_.now();
  node_.Propose(EntryKind::kNoOp, ScrubCommand{raft_.self(), run.id}.Encode(), call,
                /*urgent=*/true, [this, call, id = run.id](const Result<Outcome>& outcome) {
                  if (!outcome.ok()) return call->Finish(outcome.error());
                  if (run_ && run_->id == id) run_->index = raft_.applied();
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
  run_->deadline = raft_.now() + 4 * (raft_.now() - run_->began) + raft_.timing().request_timeout();
}

void Verifier::OnRows(MemberId from, const peer::RowsResponse& rows) {
  if (run_ && run_->lists && rows.verification() == run_->id) (*run_->lists)[from] = rows;
}

void Verifier::AskForRows(Run& run) {
  peer::PeerMessage message;
  peer::RowsRequest& wanted = *message.mutable_rows_request();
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
  for (const auto& [id, report] : run.reports) transport_.Send(id, message);
  run.lists.emplace();
  run.deadline = wanted.buckets().empty() ? raft_.now()
                                          : raft_.now() + 4 * (raft_.now() - run.began) +
                                                raft_.timing().request_timeout();
}

void Verifier::Answer(const Run& run) const {
  holdfastpb::VerifyResponse response;
  response.mutable_header()->set_cluster_id(Raw(transport_.cluster()));
  response.mutable_header()->set_member_id(Raw(raft_.self()));
  response.set_index(Raw(run.index.value_or(LogIndex())));
  const auto name_of = [&](MemberId id) {
    const MemberInfo* member = raft_.membership().Find(id);
    return member != nullptr ? member->profile.name : raft_.membership().NameOf(id);
  };
  std::set<std::uint64_t> digests;
  for (const MemberInfo& member : raft_.membership().members) {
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
  for (const auto& [id, list] : run.lists.value_or(std::map<MemberId, peer::RowsResponse>())) {
    if (list.cut_short()) continue;
    listed.push_back(id);
    for (const peer::RowsResponse::Row& row : list.rows())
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

void Verifier::Tick() {
  if (run_ && run_->call->done()) run_.reset();
  if (!run_) return;
  Run& run = *run_;
  if (!run.lists) {
    const bool all = std::ranges::all_of(raft_.membership().members, [&](const MemberInfo& member) {
      return run.reports.contains(member.id) ||
             (member.id != raft_.self() && peers_.Up(member.id) == nullptr);
    });
    if (run.reports.empty() || (!all && raft_.now() < run.deadline)) return;
    AskForRows(run);
  }
  if (run.lists && run.lists->size() < run.reports.size() && raft_.now() < run.deadline) return;
  Answer(run);
  run_.reset();
}
}  // namespace holdfast
