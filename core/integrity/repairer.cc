#include "core/integrity/repairer.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/storage/files.h"

namespace holdfast {
namespace {
constexpr Duration kWaitForSource = 20s;
}  // namespace

void Repairer::Serve(const CallPtr& call) {
  const Status begun =
      call->info().method == Method::kVerify ? verifier_.Begin(call) : BeginResync(call);
  if (!begun.ok()) call->Finish(begun);
}

Status Repairer::BeginResync(const CallPtr& call) {
  holdfastpb::ResyncRequest request;
  HOLDFAST_TRY(ParseMessage(call->request(), request));
  const MemberId id{request.member()};
  if (raft_.membership().Find(id) == nullptr) return errors::kMemberNotFound;
  if (resyncs_.size() >= kMaxResyncs) return errors::kTooManyRequests;
  const FailureDetector::Link* link = peers_.Up(id);
  if (link == nullptr && id != raft_.self())
    return errors::kUnhealthy.Because("that member is out of touch");
  // Each needs a sound peer to the end, so they may not wait for each other.
  const bool source =
      (id != raft_.self() && !node_.corrupt()) ||
      std::ranges::any_of(peers_.all(), [&](const auto& item) {
        return item.first != id && item.second.up && !item.second.health_report.unfit_to_lead();
      });
  if (!source) return errors::kUnhealthy.Because("no other member is fit to be copied");
  resyncs_.push_back(
      {call, id,
       link != nullptr ? link->health_report.repairs() : health_.health_report().repairs()});
  return {};
}

void Repairer::TickResyncs() {
  std::erase_if(resyncs_, [&](const Resync& resync) {
    const FailureDetector::Link* link = peers_.Up(resync.member);
    if (link == nullptr && resync.member != raft_.self()) {
      resync.call->Finish(errors::kUnhealthy.Because("that member has gone out of touch"));
    } else if ((link != nullptr ? link->health_report.repairs()
                                : health_.health_report().repairs()) != resync.repairs) {
      std::string answer;
      wire::AppendHeader(answer, {transport_.cluster(), raft_.self(), {}, raft_.term()});
      resync.call->Reply(answer);
    } else if (!resync.call->done()) {
      peer::PeerMessage message;
      message.mutable_resync()->set_repairs(resync.repairs);
      transport_.Send(resync.member, message);
    }
    return resync.call->done();
  });
}

void Repairer::OnMessage(MemberId from, const peer::PeerMessage& message) {
  if (message.has_digest_report()) {
    checker_.OnReport(from, message.digest_report());
  } else if (message.has_resync()) {
    if (message.resync().repairs() == health_.health_report().repairs())
      BeginRepair("an operator asked for a resync", {});
  } else if (message.has_scrub_report()) {
    verifier_.OnReport(from, message.scrub_report());
  } else if (message.has_rows_request()) {
    scrubber_.OnRowsRequest(message.rows_request());
  } else if (message.has_rows()) {
    verifier_.OnRows(from, message.rows());
  }
}

void Repairer::OnApplied(const LogEntry& entry) {
  if (const std::optional<std::string> damage = state_.damage()) return BeginRepair(*damage, {});
  if (entry.kind != EntryKind::kNoOp || state_.deleting()) return;
  checker_.Record(entry.index, /*scrub=*/false, state_.digests());
  if (const auto command = ScrubCommand::Decode(entry.data.view());
      command && entry.index > replayed_) {
    last_scrub_ = raft_.now();
    scrubber_.Begin(entry.index, *command);
  }
}

void Repairer::KeepFilesAside() {
  // They are only evidence, so a failure to keep them stops nothing.
  env_.log_worker.Run(
      [&files = env_.files] {
        static_cast<void>(storage::SetAllAside(files, /*keep_in_use=*/true));
      },
      [] {});
}

void Repairer::BeginRepair(const std::string& cause, std::vector<MemberId> sources) {
  if (node_.corrupt()) return;
  node_.MarkCorrupt();
  if (raft_.membership().members.size() == 1) {
    exit_ = {ExitCode::kCorrupt, cause + "; a restart will reload the state from the disk"};
  } else {
    events_.Announce(event::kOutOfService, LogLevel::kError,
                     "this member stops answering, and reloads its state from a peer: " + cause);
  }
  cause_ = cause;
  sources_ = std::move(sources);
  next_request_ = raft_.now();
  checker_.Retract();
  scrubber_.Invalidate();
  state_.InvalidateStreams();
  node_.FailPending(errors::kStopped.Because("this member is repairing its state"));
  KeepFilesAside();
  env_.wake();
}

void Repairer::RequestSnapshot() {
  if (node_.receiving_snapshot() || raft_.now() < next_request_) return;
  std::vector<MemberId> fit;
  for (const auto& [id, link] : peers_.all()) {
    if (link.up && !link.health_report.unfit_to_lead() &&
        (sources_.empty() || std::ranges::count(sources_, id) > 0))
      fit.push_back(id);
  }
  // Those that outvoted it may all have left since.
  std::erase_if(sources_, [&](MemberId id) { return raft_.membership().Find(id) == nullptr; });
  if (fit.empty()) {
    // Unless its own files led to a wrong state, they will do.
    if (sources_.empty() && raft_.now() - next_request_ > kWaitForSource) {
      exit_ = {
          ExitCode::kCorrupt,
          cause_ + "; no peer is fit to copy, so a restart will reload the state from the disk"};
    }
    return;
  }
  next_request_ = raft_.now() + raft_.timing().election;
  peer::PeerMessage message;
  message.mutable_snapshot_request()->set_least_index(Raw(raft_.applied()));
  transport_.Send(fit[attempts_++ % fit.size()], message);
}

void Repairer::OnInstalled(const RaftNode::InstalledSnapshot& snapshot) {
  checker_.Retract();
  scrubber_.Invalidate();
  if (!snapshot.repaired) return;
  health_.CountRepair(cause_);
  events_.Announce(event::kRepair, LogLevel::kWarn,
                   "the state has been repaired, with a copy from " +
                       raft_.membership().NameOf(snapshot.source));
}

void Repairer::ProposeScrub(bool soon) {
  const Duration interval = soon ? 5s : options_.scrub_interval;
  if (scrubber_.busy()) last_scrub_ = raft_.now();
  if (interval == 0s || raft_.now() - last_scrub_ < interval || !raft_.accepting() ||
      state_.deleting() || raft_.applied_membership().feature_level < kScrubLevel) {
    return;
  }
  last_scrub_ = raft_.now();
  node_.AppendNoOp(ScrubCommand().Encode());
}

void Repairer::Tick() {
  CorruptionChecker::Verdict verdict =
      checker_.Tick({raft_.now(), raft_.applied_membership(), node_.copied_from()});
  if (verdict.copy_confirmed) node_.MarkCopyConfirmed();
  for (const MemberInfo& member : raft_.membership().members) {
    if (verdict.report && member.id != raft_.self()) transport_.Send(member.id, *verdict.report);
  }
  if (verdict.corrupt) BeginRepair(*verdict.corrupt, std::move(verdict.sound));
  verifier_.Tick();
  TickResyncs();
  if (node_.corrupt()) return RequestSnapshot();

  if (raft_.leading() != nullptr) {
    if (verdict.split)
      env_.log.Fault("replicas differ, and no majority of one version says which is right");
    if (verdict.split || verdict.agreed) state_.SetCorruptAlarm(verdict.split);
    ProposeScrub(verdict.split);
  }
  if (const std::optional<std::string> damage = file_check_.Tick(raft_.now())) {
    events_.Announce(event::kRepair, LogLevel::kError,
                     *damage + "; replacing it with a new snapshot");
    KeepFilesAside();
    health_.CountRepair(*damage);
  }
  if (file_check_.wants_snapshot() && raft_.now() >= next_snapshot_) {
    next_snapshot_ = raft_.now() + 3s;
    node_.SaveSnapshotSoon();
  }
}

Instant Repairer::Flush() {
  const Instant due = scrubber_.Flush();
  if (const std::optional<std::string> damage = state_.damage()) BeginRepair(*damage, {});
  return due;
}
}  // namespace holdfast
