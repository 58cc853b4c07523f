#include "core/integrity/repairer.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/storage/files.h"

namespace holdfast {
namespace {
constexpr Duration kWaitForDonor = 20s;
}  // namespace

Repairer::Repairer(Context& context, Inspectable& state, const FailureDetector& links,
                   ProposalQueue& proposals, ReadIndexBatcher& barriers, SnapshotSaver& saver,
                   const SnapshotReceiver& receiver)
    : context_(context),
      state_(state),
      links_(links),
      proposals_(proposals),
      barriers_(barriers),
      saver_(saver),
      receiver_(receiver),
      auditor_(context),
      scrubber_(context, state, auditor_),
      verifier_(context, links, proposals),
      file_check_(context),
      replayed_(context.raft.committed()),
      last_scrub_(context.now) {}

void Repairer::Serve(const CallPtr& call) {
  const Status begun =
      call->info().method == Method::kVerify ? verifier_.Begin(call) : BeginResync(call);
  if (!begun.ok()) call->Finish(begun);
}

Status Repairer::BeginResync(const CallPtr& call) {
  holdfastpb::ResyncRequest request;
  HOLDFAST_TRY(ParseMessage(call->request(), request));
  const MemberId id{request.member()};
  if (context_.membership().Find(id) == nullptr) return errors::kMemberNotFound;
  if (resyncs_.size() >= kMaxResyncs) return errors::kTooManyRequests;
  const FailureDetector::Link* link = links_.Up(id);
  if (link == nullptr && id != context_.self())
    return errors::kUnhealthy.Because("that member is out of touch");
  // Each needs a sound peer to the end, so they may not wait for each other.
  const bool donor = (id != context_.self() && !context_.corrupt) ||
                     std::ranges::any_of(links_.all(), [&](const auto& item) {
                       return item.first != id && item.second.up && !item.second.condition.unable();
                     });
  if (!donor) return errors::kUnhealthy.Because("no other member is fit to be copied");
  resyncs_.push_back({call, id, link != nullptr ? link->condition.repairs() : context_.repairs});
  return {};
}

void Repairer::ReviewResyncs() {
  std::erase_if(resyncs_, [&](const Resync& resync) {
    const FailureDetector::Link* link = links_.Up(resync.member);
    if (link == nullptr && resync.member != context_.self()) {
      resync.call->Finish(errors::kUnhealthy.Because("that member has gone out of touch"));
    } else if ((link != nullptr ? link->condition.repairs() : context_.repairs) != resync.repairs) {
      std::string answer;
      wire::AppendHeader(answer,
                         {context_.identity.cluster, context_.self(), {}, context_.raft.term()});
      resync.call->Reply(answer);
    } else if (!resync.call->done()) {
      peer::PeerMessage note;
      note.mutable_resync()->set_repairs(resync.repairs);
      context_.post.Send(resync.member, note);
    }
    return resync.call->done();
  });
}

void Repairer::OnNote(MemberId from, const peer::PeerMessage& note) {
  if (note.has_testimony()) {
    auditor_.OnTestimony(from, note.testimony());
  } else if (note.has_resync()) {
    if (note.resync().repairs() == context_.repairs) Fence("an operator asked for a resync", {});
  } else if (note.has_scrub_report()) {
    verifier_.OnReport(from, note.scrub_report());
  } else if (note.has_rows_wanted()) {
    scrubber_.OnRowsWanted(note.rows_wanted());
  } else if (note.has_rows()) {
    verifier_.OnRows(from, note.rows());
  }
}

void Repairer::NoteApplied(const LogEntry& entry) {
  if (const std::optional<std::string> damage = state_.damage()) return Fence(*damage, {});
  if (entry.kind != EntryKind::kEmpty) return;
  auditor_.Record(entry.index, /*scrub=*/false, state_.digests());
  if (const auto order = ScrubOrder::Decode(entry.data.view()); order && entry.index > replayed_) {
    last_scrub_ = context_.now;
    scrubber_.Begin(entry.index, *order);
  }
}

void Repairer::KeepFilesAside() {
  // They are only evidence, so a failure to keep them stops nothing.
  context_.world.log_worker.Run(
      [&files = context_.world.files] {
        static_cast<void>(storage::SetAllAside(files, /*keep_in_use=*/true));
      },
      [] {});
}

void Repairer::CountRepair(const std::string& cause) {
  ++context_.repairs;
  context_.last_repair = cause;
}

void Repairer::Fence(const std::string& cause, std::vector<MemberId> donors) {
  if (std::exchange(context_.corrupt, true)) return;
  if (context_.membership().members.size() == 1) {
    context_.exit = {ExitCode::kCorrupt, cause + "; a restart will reload the state from the disk"};
  } else {
    context_.Announce(event::kFence, LogLevel::kError,
                      "this member stops answering, and reloads its state from a peer: " + cause);
  }
  cause_ = cause;
  donors_ = std::move(donors);
  next_request_ = context_.now;
  auditor_.Recant();
  scrubber_.Disown();
  state_.InvalidateStreams();
  proposals_.GiveUpAll(errors::kStopped.Because("this member is repairing its state"));
  barriers_.GiveUpAll(errors::kStopped.Because("this member is repairing its state"));
  KeepFilesAside();
  context_.world.wake();
}

void Repairer::AskForState() {
  if (receiver_.busy() || context_.now < next_request_) return;
  std::vector<MemberId> fit;
  for (const auto& [id, link] : links_.all()) {
    if (link.up && !link.condition.unable() &&
        (donors_.empty() || std::ranges::count(donors_, id) > 0))
      fit.push_back(id);
  }
  // Those that outvoted it may all have left since.
  std::erase_if(donors_, [&](MemberId id) { return context_.membership().Find(id) == nullptr; });
  if (fit.empty()) {
    // Unless its own files led to a wrong state, they will do.
    if (donors_.empty() && context_.now - next_request_ > kWaitForDonor) {
      context_.exit = {
          ExitCode::kCorrupt,
          cause_ + "; no peer is fit to copy, so a restart will reload the state from the disk"};
    }
    return;
  }
  next_request_ = context_.now + context_.timing.election;
  peer::PeerMessage note;
  note.mutable_snapshot_wanted()->set_least_index(Raw(context_.applied));
  context_.post.Send(fit[attempts_++ % fit.size()], note);
}

void Repairer::NoteInstalled(MemberId source) {
  context_.copied_from = source == context_.self() ? kNoMember : source;
  auditor_.Recant();
  scrubber_.Disown();
  if (!std::exchange(context_.corrupt, false)) return;
  CountRepair(cause_);
  context_.Announce(event::kRepair, LogLevel::kWarn,
                    "the state has been repaired, with a copy from " + context_.NameOf(source));
}

void Repairer::OrderScrub(bool soon) {
  const Duration interval = soon ? 5s : context_.options.scrub_interval;
  if (scrubber_.busy()) last_scrub_ = context_.now;
  if (interval == 0s || context_.now - last_scrub_ < interval || !context_.raft.accepting() ||
      context_.applied_membership().feature_level < kScrubLevel) {
    return;
  }
  last_scrub_ = context_.now;
  context_.raft.Propose(EntryKind::kEmpty, {}, SharedBytes(ScrubOrder().Encode()));
}

void Repairer::Review() {
  CorruptionChecker::Verdict verdict = auditor_.Review();
  if (verdict.odd) Fence(*verdict.odd, std::move(verdict.sound));
  verifier_.Review();
  ReviewResyncs();
  if (context_.corrupt) return AskForState();

  if (context_.raft.leading() != nullptr) {
    if (verdict.split)
      context_.log().Fault("replicas differ, and no majority of one version says which is right");
    if (verdict.split || verdict.agreed) state_.SetCorruptAlarm(verdict.split);
    OrderScrub(verdict.split);
  }
  if (const std::optional<std::string> damage = file_check_.Review()) {
    context_.Announce(event::kRepair, LogLevel::kError,
                      *damage + "; replacing it with a new snapshot");
    KeepFilesAside();
    CountRepair(*damage);
  }
  if (file_check_.wants_snapshot() && context_.now >= next_snapshot_) {
    next_snapshot_ = context_.now + 3s;
    saver_.Hurry();
  }
}

Instant Repairer::Flush() {
  const Instant due = scrubber_.Flush();
  if (const std::optional<std::string> damage = state_.damage()) Fence(*damage, {});
  return due;
}
}  // namespace holdfast
