#include "core/server/admission/write_proposer.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/feature_level.h"
#include "core/server/auth/audit.h"
#include "core/state/apply/apply.h"
#include "core/state/store/tenant_quota.h"
#include "core/usage/request_keys.h"

namespace holdfast {
namespace {
// A proxy names its caller's address, and could make it any length.
constexpr std::size_t kMaxAddress = 64;

// A user with so little in flight is not the cause of any overload, so its writes may skip the
// queue.
bool HasLittleInFlight(const FairQueue::UserQueue& queue) {
  return queue.writes <= 8 && queue.write_bytes <= 16 << 10;
}

// The margins let a request through although other writes have changed its keys a little.
Limits LimitsFor(const RequestCost& cost, std::int64_t quota) {
  return {.work = cost.work + cost.work / 2 + (64 << 10),
          .stored = cost.stored + cost.stored / 8 + (1 << 10),
          .quota = std::max<std::int64_t>(quota, 0)};
}
}  // namespace

std::string WriteProposer::Encode(const Request& request, std::string_view bytes,
                                  std::string_view extra, const RequestCost& cost) const {
  const std::optional<Op> op = OpOf(request.method());
  HOLDFAST_CHECK(op.has_value());
  const std::uint32_t level = member_.consensus.status().feature_level;
  Command command{*op, AtFeatureLevel(request.caller->principal, level), request.call->info().stamp,
                  extra, bytes};
  if (level >= kIsolationLevel) {
    command.limits = LimitsFor(cost, member_.options.quota_bytes);
  }
  if (level >= kHistoryLevel) {
    command.time = member_.env.wall_time();
    if (command.principal.proof == Proof::kNone) {
      command.address =
          WithoutPort(request.call->info().credentials->address).substr(0, kMaxAddress);
    }
  }
  return EncodeCommand(command);
}

// Applying a command with limits checks the tenant's share exactly, but knows nothing of history.
Status WriteProposer::CheckShare(const Request& request, std::int64_t stored) const {
  const bool history_stays = !member_.options.compact_when_full;
  if (!history_stays && member_.consensus.status().feature_level >= kIsolationLevel) return {};
  const bool for_locks = request.method() == Method::kLeaseGrant;
  return CheckClusterShare(member_.store, request.who(), {stored, for_locks, history_stays},
                           member_.options.quota_bytes);
}

void WriteProposer::ProposeGrowth(Request request,
                                  std::function<void(const Request&, const Outcome&)> answer) {
  const RequestCost cost{.stored = std::ssize(request.bytes()) + LeaseTable::kBytesPerLease};
  Propose(std::move(request), cost,
          [answer = std::move(answer)](const Request& write, const Result<Outcome>& outcome) {
            if (!answer || !outcome.ok()) return false;
            answer(write, *outcome);
            return true;
          });
}

void WriteProposer::Propose(Request request, const RequestCost& cost, Intercept intercept,
                            std::string_view extra) {
  if (const Status share = CheckShare(request, cost.stored); !share.ok()) {
    return share.error() == errors::kDeletionUnfinished ? deletions_.Hold(std::move(request))
                                                        : request.call->Finish(share);
  }
  FairQueue::UserQueue* queue =
      fair_queue_.BeginWrite(request.who(), request.bytes().size(), cost.work);
  if (cost.stored == 0 || space_.TryReserve(request.who(), cost.stored)) {
    return Send(std::move(request), cost, queue, std::move(intercept), extra);
  }
  space_.Reserve(request, cost.stored,
                 [=, this, extra = std::string(extra)](const Status& reserved) {
                   if (reserved.ok()) return Send(request, cost, queue, intercept, extra);
                   FairQueue::EndWrite(queue, request.bytes().size(), cost.work);
                   request.call->Finish(reserved);
                 });
}

void WriteProposer::Send(Request request, const RequestCost& cost, FairQueue::UserQueue* queue,
                         Intercept intercept, std::string_view extra) {
  std::string command = Encode(request, request.bytes(), extra, cost);
  CallPtr call = request.call;
  member_.meter.Enter(*call, CallStage::kCommit);
  member_.consensus.Propose(
      std::move(command), std::move(call), /*urgent=*/HasLittleInFlight(*queue),
      [this, queue, cost, request = std::move(request),
       intercept = std::move(intercept)](Result<Outcome> outcome) {
        FairQueue::EndWrite(queue, request.bytes().size(), cost.work);
        space_.Release(cost.stored);
        if (intercept && intercept(request, outcome)) return;
        if (outcome.ok() && outcome->sliced)
          return deletions_.Answer(request.call, std::move(*outcome));
        if (outcome.ok()) return member_.Reply(*request.call, outcome->revision, outcome->body);
        authorizer_.Refuse(*request.call, request.who().user, outcome.error());
      });
}

void WriteProposer::ProposeAudited(const Request& request, std::string_view bytes,
                                   std::string_view extra, std::string description,
                                   std::function<Status(std::string&)> finish,
                                   Intercept intercept) {
  FairQueue::UserQueue* queue = fair_queue_.BeginWrite(request.who(), bytes.size(), 0);
  member_.meter.Enter(*request.call, CallStage::kCommit);
  member_.consensus.Propose(
      Encode(request, bytes, extra, {}), request.call, /*urgent=*/HasLittleInFlight(*queue),
      [this, queue, request, size = bytes.size(), description = std::move(description),
       finish = std::move(finish), intercept = std::move(intercept)](Result<Outcome> outcome) {
        FairQueue::EndWrite(queue, size, 0);
        Audit(member_.env.audit, {.event = "change",
                                  .user = request.who().user,
                                  .credentials = *request.call->info().credentials,
                                  .action = ActionName(request.method()),
                                  .request = description,
                                  .error = outcome.ok() ? nullptr : &outcome.error()});
        if (intercept && intercept(request, outcome)) return;
        HOLDFAST_TRY_OR_FINISH(request.call, outcome);
        if (finish) HOLDFAST_TRY_OR_FINISH(request.call, finish(outcome->body));
        if (outcome->sliced) return deletions_.Answer(request.call, std::move(*outcome));
        member_.Reply(*request.call, outcome->revision, outcome->body);
      });
}
}  // namespace holdfast
