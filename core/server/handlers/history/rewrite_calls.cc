// Plans reverts and loads, and proposes them.
#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/server/handlers/history/calls.h"
#include "core/state/apply/rewrite_plan.h"
#include "core/state/controllers/space_quota.h"

namespace holdfast {
namespace {
constexpr int kMaxPlans = 8;

// An ordinary write that does not fit raises the NOSPACE alarm, which would stop everybody's. One
// that must wait has history dropped to make room, and a revert needs that history.
Status CheckRoom(const LocalMember& member, const Identity& who, std::int64_t stored,
                 bool may_wait) {
  const SpaceQuota quota{member.options.quota_bytes, member.options.compact_when_full};
  const SpaceVerdict verdict = JudgeSpace(member.store, who, quota, stored, /*in_flight=*/0);
  if (stored == 0 || verdict == SpaceVerdict::kFits) return {};
  if (may_wait && verdict == SpaceVerdict::kWait) return {};
  return errors::kNoSpace.Because(fmt::format(
      "{} more bytes do not fit the quota of {}; delete keys, or raise --quota-backend-bytes",
      stored, quota.bytes));
}

// Runs a RewritePlanner, with the history that it reads pinned.
class PlanningCall : public IncrementalCall {
 public:
  PlanningCall(HandlerContext& context, Request request, holdfastpb::RewriteRequest asked,
               const RewriteTarget& target, Revision revision)
      : context_(context),
        request_(std::move(request)),
        asked_(std::move(asked)),
        planner_(target, revision),
        keys_(context.member.store.keys, target.range,
              target.rewrite.loaded ? revision : std::min(revision, target.rewrite.to)) {
    if (target.rewrite.loaded) loaded_.emplace(target.rewrite.loaded, KeyRange(), Revision());
  }

 protected:
  // Returns whether the plan is complete. It ends the call if the store cannot be used.
  bool Plan(Call& call, Rewrite::Visit visit) {
    const LocalMember& member = context_.member;
    if (&*keys_ != &member.keys()) {
      member.Redirect(call, "this member has been sent a snapshot");
      return false;
    }
    const bool complete = planner_.Step(member.store, request_.who(), visit);
    return !member.RedirectIfUnable(call) && complete;
  }

  // Whether applying the plan now would succeed.
  [[nodiscard]] Status Verdict(const holdfastpb::RewritePlan& plan) const {
    const LocalMember& member = context_.member;
    HOLDFAST_ASSIGN(const RewriteTarget target,
                    ResolveRewrite(member.store, request_.who(), asked_));
    return CheckPlan(member.store, request_.who(), target, plan, member.options.quota_bytes);
  }

  HandlerContext& context_;
  const Request request_;
  const holdfastpb::RewriteRequest asked_;
  RewritePlanner planner_;

 private:
  MvccStore::Pin keys_;
  std::optional<MvccStore::Pin> loaded_;
};

// The first page goes through all the keys, to count them. A later one stops when it is full.
class DryRun final : public PlanningCall {
 public:
  using PlanningCall::PlanningCall;

  void Step(Call& call) override {
    const bool first_page = asked_.cursor().empty();
    if (!complete_) complete_ = Plan(call, [this](const KeyEdit& edit) { Add(edit); });
    if (call.done() || !(complete_ || (!first_page && full_))) return;
    const holdfastpb::RewritePlan plan = planner_.plan();
    if (first_page) {
      const Status verdict = Verdict(plan);
      if (!verdict.ok() && verdict.error() == errors::kDeletionUnfinished) return;
      HOLDFAST_TRY_OR_FINISH(&call, verdict);
      HOLDFAST_TRY_OR_FINISH(&call, CheckRoom(context_.member, request_.who(), plan.stored_bytes(),
                                              /*may_wait=*/false));
      *response_.mutable_counts() = plan.counts();
    }
    response_.set_to(asked_.to());
    if (full_) {
      holdfastpb::PageCursor cursor;
      cursor.set_revision(plan.revision());
      cursor.set_oldest(asked_.to());
      cursor.set_key(response_.edits().rbegin()->key());
      response_.set_cursor(cursor.SerializeAsString());
    }
    context_.member.Reply(call, Revision(plan.revision()), response_.SerializeAsString());
  }

 private:
  void Add(const KeyEdit& edit) {
    using Edit = holdfastpb::RewriteResponse::Edit;
    const auto rows = static_cast<std::size_t>(response_.edits_size());
    full_ = rows == HistoryPageRows(asked_.limit()) || bytes_ >= kHistoryPageBytes;
    if (full_) return;
    Edit& out = *response_.add_edits();
    out.set_key(std::string(edit.key().substr(request_.who().jail().size())));
    out.set_kind(edit.from == nullptr ? Edit::CREATE : Edit::UPDATE);
    if (edit.to == nullptr) out.set_kind(Edit::DELETE);
    if (planner_.rewrite().Skips(edit)) out.set_kind(Edit::SKIP);
    if (edit.to != nullptr) out.set_value(std::string(edit.to->value()));
    if (edit.from != nullptr) out.set_prev_value(std::string(edit.from->value()));
    out.set_lease(Raw(edit.lease()));
    bytes_ += out.key().size() + out.value().size() + out.prev_value().size();
  }

  holdfastpb::RewriteResponse response_;
  std::size_t bytes_ = 0;
  bool full_ = false;  // There is an edit that the page has no room for.
  bool complete_ = false;
};

void PlanRewrite(HandlerContext& context, Request request, int attempt);

void ProposePlan(HandlerContext& context, Request request, const holdfastpb::RewritePlan& plan,
                 std::int64_t stored, int attempt) {
  const auto intercept = [&context, attempt](const Request& write, const Result<Outcome>& outcome) {
    if (outcome.ok() || outcome.error() != errors::kCostChanged) return false;
    Request again = write;
    if (attempt == kMaxPlans) {
      again.call->Finish(errors::kTooManyRequests.Because(
          "the keys or their leases change faster than the write can be planned"));
    } else if (context.authorizer.Review(again)) {
      PlanRewrite(context, std::move(again), attempt + 1);
    }
    return true;
  };
  context.writes.Propose(std::move(request), {.stored = stored}, intercept,
                         plan.SerializeAsString());
}

// It stays with the scheduler after it has proposed, but then only the outcome may end the call.
class PlannedWrite final : public PlanningCall {
 public:
  PlannedWrite(HandlerContext& context, const Request& request,
               const holdfastpb::RewriteRequest& asked, const RewriteTarget& target, int attempt)
      : PlanningCall(context, request, asked, target, context.member.keys().revision()),
        attempt_(attempt) {}

  void Step(Call& call) override {
    if (proposed_) return;
    if (!complete_) complete_ = Plan(call, [](const KeyEdit& /*edit*/) {});
    const LocalMember& member = context_.member;
    if (!complete_ || member.keys().Deleting(planner_.range())) return;
    const holdfastpb::RewritePlan plan = planner_.plan();
    // The second time is quick, so little changes during it.
    if (Revision(plan.revision()) < member.keys().revision() && catch_ups_++ < 2) {
      complete_ = false;
      return planner_.CatchUp(member.store);
    }
    // A load's memory is counted already. A plan that will be refused needs none.
    const Status verdict = Verdict(plan);
    if (!verdict.ok() && verdict.error() == errors::kDeletionUnfinished) return;
    const std::int64_t stored = verdict.ok() && asked_.load() == 0 ? plan.stored_bytes() : 0;
    HOLDFAST_TRY_OR_FINISH(&call, CheckRoom(member, request_.who(), stored, /*may_wait=*/false));
    proposed_ = true;
    ProposePlan(context_, request_, plan, stored, attempt_);
  }
  [[nodiscard]] bool only_waits() const override { return proposed_; }
  [[nodiscard]] bool applied() const override { return proposed_; }

 private:
  const int attempt_;
  int catch_ups_ = 0;
  bool complete_ = false;
  bool proposed_ = false;
};

void PlanRewrite(HandlerContext& context, Request request, int attempt) {
  holdfastpb::RewriteRequest asked;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), asked));
  if ((request.method() == Method::kLoad) != (asked.load() != 0)) {
    return request.call->Finish(errors::kBadArgument.Because("only a load has the id of one"));
  }
  const Result<RewriteTarget> target = ResolveRewrite(context.member.store, request.who(), asked);
  if (target.ok()) {
    auto write = std::make_unique<PlannedWrite>(context, request, asked, *target, attempt);
    return context.incremental.Add(std::move(request), std::move(write));
  }
  if (target.error() == errors::kDeletionUnfinished) {
    return context.deletions.Hold(std::move(request));
  }
  if (request.call->info().stamp.session == 0) return request.call->Finish(target.error());
  // A proxy may have sent it before, and it may fail now only because that succeeded. The session
  // knows, so the answer must come from the log.
  ProposePlan(context, std::move(request), {}, /*stored=*/0, attempt);
}

Result<std::unique_ptr<DryRun>> BeginDryRun(HandlerContext& context, const Request& request) {
  const Store& store = context.member.store;
  holdfastpb::RewriteRequest asked;
  HOLDFAST_TRY(ParseMessage(request.bytes(), asked));
  holdfastpb::PageCursor cursor;
  const Error bad_cursor =
      errors::kBadArgument.Because("the cursor is not one that a dry run of these keys gave");
  if (!asked.cursor().empty()) {
    if (!cursor.ParseFromString(asked.cursor()) || cursor.revision() < 1) return bad_cursor;
    asked.set_to(cursor.oldest());
  }
  asked.clear_load();
  HOLDFAST_ASSIGN(RewriteTarget target, ResolveRewrite(store, request.who(), asked));
  Revision revision = store.keys->revision();
  if (!asked.cursor().empty()) {
    revision = Revision(cursor.revision());
    HOLDFAST_TRY(store.keys->CheckReadable(target.range, revision));
    const std::string after = std::string(request.who().jail()) + cursor.key();
    if (!target.range.Contains(after) || revision < target.rewrite.to) return bad_cursor;
    target.range.begin = after + '\0';
  }
  return std::make_unique<DryRun>(context, request, asked, target, revision);
}
}  // namespace

void ServePlanRevert(HandlerContext& context, Request request) {
  context.authorizer.AfterReadIndex(std::move(request), [&context](Request ready) {
    Result<std::unique_ptr<DryRun>> run = BeginDryRun(context, ready);
    if (run.ok()) return context.incremental.Add(std::move(ready), std::move(*run));
    if (run.error() != errors::kDeletionUnfinished) return ready.call->Finish(run.error());
    context.deletions.Hold(std::move(ready));
  });
}

void ServeRewrite(HandlerContext& context, Request request) {
  context.authorizer.AfterReadIndex(std::move(request), [&context](Request ready) {
    PlanRewrite(context, std::move(ready), /*attempt=*/1);
  });
}

void ServeStageLoad(HandlerContext& context, Request request) {
  // One entry is applied in one turn.
  constexpr int kMaxLines = 2048;
  holdfastpb::StageLoadRequest stage;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), stage));
  const std::int64_t prefix_size = std::ssize(request.who().jail()) + std::ssize(stage.prefix());
  if (stage.lines_size() > kMaxLines ||
      prefix_size * stage.lines_size() > std::ssize(request.bytes()) + (16 << 20)) {
    return request.call->Finish(errors::kTooManyOperations.Because(
        "a step of a load may have 2,048 keys, and 16 MiB of their prefixes"));
  }
  RequestCost cost;
  for (const holdfastpb::StageLoadRequest::Line& line : stage.lines()) {
    cost.stored +=
        prefix_size + std::ssize(line.key()) + std::ssize(line.value()) + Totals::kOverhead;
  }
  HOLDFAST_TRY_OR_FINISH(request.call,
                         CheckRoom(context.member, request.who(), cost.stored, /*may_wait=*/true));
  context.writes.Propose(std::move(request), cost, nullptr);
}
}  // namespace holdfast
